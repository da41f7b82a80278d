use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread::JoinHandle;

use super::*;

/// A server that gives these answers in turn, and then returns the heads of the requests.
fn scripted(answers: &'static [&'static str], patience: Duration) -> (Server, JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/flakeline/", listener.local_addr().unwrap());
    let answer = move |answer: &&str| {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let lines = stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let request = lines.collect::<Vec<_>>().join("\n").to_lowercase();
        let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        stream.read_exact(&mut vec![0; length.unwrap_or(0)]).unwrap();
        if let Some((head, body)) = answer.split_once('|') {
            let length = body.len();
            write!(
                stream.get_mut(),
                "HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
            )
            .unwrap();
        }
        request
    };
    let env = [("FLAKELINE_URL", url.as_str()), ("FLAKELINE_TOKEN", "sesame")].into_iter().collect();
    (Server::new(&env, patience).unwrap(), std::thread::spawn(move || answers.iter().map(answer).collect()))
}

const PATIENT: Duration = Duration::from_secs(60);

#[test]
fn a_busy_server_and_a_lost_answer_are_tried_again() {
    let (server, requests) = scripted(&["503 Busy\r\nRetry-After: 0|", "", "200 OK|7"], PATIENT);
    assert_eq!(server.get::<u32>("/v1/n", &serde_json::json!({"repo": "a&b c", "state": null})).unwrap(), 7);
    let last = requests.join().unwrap().pop().unwrap();
    assert!(
        last.starts_with("get /flakeline/v1/n?repo=a%26b+c ") && last.contains("bearer sesame"),
        "{last}"
    );
}

#[test]
fn a_wait_that_would_outlast_the_patience_is_not_begun() {
    let (server, _) = scripted(&["503 Busy\r\nRetry-After: 3600|{\"error\": \"the log is full\"}"], PATIENT);
    assert_eq!(server.ask::<()>("/", &()).unwrap_err().to_string(), "the log is full (HTTP 503)");
}

#[test]
fn a_decision_that_may_have_taken_effect_is_not_repeated() {
    let (server, _) = scripted(&["429 Slow\r\nRetry-After: 0|", "504 Late|", "204 Done|"], PATIENT);
    assert_eq!(server.post::<()>("/", &()).unwrap_err().status(), Some(504));
    server.post::<()>("/", &()).unwrap();
}

#[test]
fn a_sign_in_page_is_no_receipt() {
    let (server, _) = scripted(&["302 Found\r\nLocation: /sign-in|", "200 OK|<html>"], PATIENT);
    let upload = flakeline_core::upload::Upload::default();
    assert_eq!(server.upload(&upload).unwrap_err().status(), Some(302));
    assert!(matches!(server.upload(&upload), Err(ServerError::Garbled { .. })));
}

#[test]
fn a_silent_server_is_given_up_on() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let env = [("FLAKELINE_URL", format!("http://{}", silent.local_addr().unwrap()))].into_iter().collect();
    let server = Server::new(&env, PATIENT).unwrap().within(Duration::from_millis(20));
    for _ in 0..2 {
        let error = server.ask::<()>("/", &()).unwrap_err();
        assert!(matches!(error, ServerError::Unreachable { cause: ureq::Error::Timeout(_), .. }), "{error}");
    }
}
