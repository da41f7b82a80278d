use std::io::Write;

use flakeline_bus::{Record, Topic};
use flakeline_core::time::DAY;
use flakeline_tests::{Stack, eventually, run, send};
use reqwest::Method;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::ci::{self, PASSED, result};

const MOST_MEGABYTES: u64 = 1000;

#[tokio::test]
async fn each_bad_input_is_refused_or_set_aside_while_good_uploads_carry_on() {
    let mut stack = Stack::embedded("").await;
    let (address, token) = (stack.url().replace("http://", ""), stack.token().to_owned());
    let head = |length: u64| {
        format!(
            "POST /v1/uploads HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\ncontent-length: {length}\r\n\r\n{{"
        )
    };
    let mut stalled = Vec::new();
    for words in ["", "POST /v1/upl", &head(100_000_000)].repeat(50) {
        stalled.push(TcpStream::connect(&address).await.unwrap());
        stalled.last_mut().unwrap().write_all(words.as_bytes()).await.unwrap();
    }
    let mut oversized = TcpStream::connect(&address).await.unwrap();
    oversized.write_all(head(1 << 40).as_bytes()).await.unwrap();
    let mut answer = [0; 12];
    tokio::io::AsyncReadExt::read_exact(&mut oversized, &mut answer).await.unwrap();
    assert_eq!(&answer, b"HTTP/1.1 413");

    let mut bomb = zstd::Encoder::new(Vec::new(), 1).unwrap();
    bomb.write_all(&vec![b' '; 16 << 20]).unwrap();
    let bomb = bomb.finish().unwrap().repeat(1000);
    let upload = |differently| {
        json!({"run": ci::run(&stack, differently), "results": [result("test_bad", PASSED)]}).to_string()
    };
    let mut invalid = upload(json!({})).into_bytes();
    *invalid.iter_mut().rfind(|byte| **byte == b'@').unwrap() = 0xff;
    let deep = format!(r#"{{"run": {{"pr": {}"#, "[".repeat(100_000));
    for (encoding, body, status, words) in [
        ("zstd", bomb, 413, "once decompressed"),
        ("gzip", b"not packed".to_vec(), 400, "Content-Encoding"),
        ("identity", deep.into_bytes(), 400, "recursion limit"),
        ("identity", invalid, 400, "owner"),
        ("identity", upload(json!({"at": stack.now() + DAY * 400})).into_bytes(), 400, "run.at"),
        ("identity", upload(json!({"commit": null})).into_bytes(), 400, "run.commit"),
    ] {
        let (got, said) =
            send(stack.request(Method::POST, "/v1/uploads").header("content-encoding", encoding).body(body))
                .await;
        assert!(got == status && said.contains(words), "{got} {said}");
    }

    // No head, no failures, and 14 million empty sections.
    let hollow = [&[0, 0, 0x80, 0xbf, 0xd6, 0x06][..], &vec![0; 126_000_000]].concat();
    let packed =
        stack.request(Method::POST, "/v1/uploads").header("content-type", flakeline_core::wire::CONTENT_TYPE);
    let (got, said) =
        send(packed.header("content-encoding", "zstd").body(zstd::encode_all(&*hollow, 1).unwrap())).await;
    assert!(got == 400 && said.contains("1024 sections"), "{got} {said}");

    let unknown_schema = [&[0xc3, 0x01][..], &[7; 20]].concat();
    let records = [b"garbage".to_vec(), unknown_schema].map(|payload| Record { partition: 3, payload });
    stack.log().await.publish(Topic::Results, records.into()).await.unwrap();
    ci::on_trunk(&stack, 1, &[result("test_good", PASSED)]).await;
    assert_eq!(stack.sql("SELECT name FROM v_tests").await, "test_good");
    let letters = async |verb: &str| run(stack.server().args(["dead-letters", verb])).await;
    eventually("both dead letters", async || {
        letters("list").await.stderr.contains("2 waiting").then_some(())
    })
    .await;
    letters("replay").await.exits(1).says("cannot decode 2");
    letters("discard").await.exits(0).says("2 discarded");
    assert!(stack.process("all").megabytes("VmHWM") < MOST_MEGABYTES);
}
