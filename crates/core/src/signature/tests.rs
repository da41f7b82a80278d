use super::*;

const SUITE: &str = "com.acme.cart.CartTest";

fn failure(error_type: &str, message: &str, trace: &str) -> Evidence {
    Evidence {
        error_type: error_type.into(),
        message: message.into(),
        trace: trace.into(),
        ..Evidence::default()
    }
}

fn of_message(message: &str) -> Signature {
    Signature::of(&failure("", message, ""), SUITE)
}

fn of_trace(trace: &str) -> Signature {
    Signature::of(&failure("", "", trace), SUITE)
}

const JAVA: &str = "java.lang.IllegalStateException: order 8812 was not saved
\tat org.junit.Assert.fail(Assert.java:89)
\tat app//com.acme.cart.Cart.lambda$save$3(Cart.java:41)
\tat com.acme.cart.CartTest.saves(CartTest.java:17)
\tat java.base/jdk.internal.reflect.GeneratedMethodAccessor12.invoke(Unknown Source)
Caused by: java.sql.SQLException: deadlock detected
\tat org.postgresql.Driver.run(Driver.java:7)
\tat com.acme.store.Orders.insert(Orders.java:90)
\t... 23 more";

const PYTHON: &str = "Traceback (most recent call last):
  File \"/home/ci/build-41/tests/test_cart.py\", line 17, in test_total
    cart.save(order)
  File \"/home/ci/build-41/shop/cart.py\", line 90, in save
    rows[key].lock()
  File \"/usr/lib/python3.12/threading.py\", line 23, in lock
    raise RuntimeError(text)
RuntimeError: lock 8812 is held";

const PYTEST: &str = "order = <Order object at 0x7f8812aa41d0>

    def test_total(order):
>       assert total(order) == 42
E       assert 40 == 42

tests/test_cart.py:17: AssertionError";

const JAVASCRIPT: &str = "Error: \x1b[2mexpect(\x1b[22mreceived).toBe(expected)

Expected: 42
Received: 40

Call log:
  - waiting for locator('#total')
  - 23 × locator resolved to <b>

  16 |   await page.goto('/');
> 17 |   expect(total).toBe(42);
     |                 ^
    at total (/home/ci/build-41/web/cart.ts:90:3)
    at /home/ci/build-41/web/cart.spec.ts:17:41
    at run (/home/ci/build-41/node_modules/runner/index.js:23:1)";

const GO: &str = "=== RUN   TestTotal
--- FAIL: TestTotal (0.41s)
panic: runtime error: index out of range [23] with length 17

goroutine 41 [running]:
testing.tRunner.func1.2({0x8812a0, 0xc000881241})
\t/usr/local/go/src/testing/testing.go:1632 +0x230
acme.dev/shop/cart.(*Cart).Total(0xc000418812)
\t/home/ci/build-41/cart/cart.go:90 +0x1d

goroutine 17 [chan receive]:
acme.dev/shop/cart.poll8812()
\t/home/ci/build-41/cart/poll.go:23 +0x41";

const RUST: &str = "thread 'cart::total' (8812) panicked at src/cart.rs:90:17:
assertion `left == right` failed
  left: 40
 right: 42
stack backtrace:
  17: core::panicking::assert_failed
             at /rustc/8812/library/core/src/panicking.rs:41:5
  23: shop::cart::total
             at ./src/cart.rs:90:17";

const DOTNET: &str = "System.InvalidOperationException : Sequence 8812 contains no elements
   at System.Linq.ThrowHelper.ThrowNoElementsException()
   at Acme.Cart.<Total>d__23.MoveNext() in C:\\build-41\\Cart.cs:line 90
--- End of stack trace from previous location ---
   at Acme.Tests.CartTests.Totals() in C:\\build-41\\CartTests.cs:line 17";

const TRACES: [&str; 7] = [JAVA, PYTHON, PYTEST, JAVASCRIPT, GO, RUST, DOTNET];

#[test]
fn stored_signatures_stay_as_they_are() {
    let pinned = TRACES.map(|trace| format!("{} {}", of_trace(trace).id, of_trace(trace).cause));
    let stored = [
        "ca026b0332a10fc9 823f0085eb16e369",
        "2a766eab48a1f8f3 0277a17b1f56e49b",
        "145431cfc1bf8e98 9970f837d279ae2e",
        "ad3dbf03b5daae04 b1fa9a5fc1f4a264",
        "6bd2737c3eb44869 05732f969cd2bfeb",
        "99b844c642a861ea f95073909c31978d",
        "5c649f8eecbb574a 7a1f859fbc5ad550",
    ];
    assert_eq!(pinned, stored, "raise VERSION with a change that moves these");
}

#[test]
fn steady_across_line_shifts_checkouts_ids_and_line_endings() {
    for trace in TRACES {
        let changes =
            [("8812", "70345"), ("41", "7"), ("17", "118"), ("90", "95"), ("23", "4"), ("$3", "$5")];
        let moved = changes.iter().fold(trace.to_owned(), |text, (from, to)| text.replace(from, to));
        let moved = moved.replace("/home/ci", "/builds/acme/x").replace('\n', "\r\n");
        assert_eq!(of_trace(trace), of_trace(&moved), "{moved}");
    }
}

#[test]
fn another_value_cause_function_or_statement_is_another_failure() {
    let changes = [
        (JAVA, "deadlock detected", "duplicate key"),
        (JAVA, "Orders.insert", "Orders.update"),
        (JAVA, "save$", "load$"),
        (PYTHON, "in save", "in load"),
        (PYTHON, "rows[key].lock()", "index.lock()"),
        (PYTHON, "RuntimeError: ", "KeyError: "),
        (PYTEST, "assert 40", "assert 39"),
        (PYTEST, "total(order)", "tax(order)"),
        (JAVASCRIPT, "Received: 40", "Received: 0"),
        (JAVASCRIPT, "#total", "#tax"),
        (JAVASCRIPT, "expect(total)", "expect(tax)"),
        (JAVASCRIPT, "index.js:23:1)", "index.js:23:1)\nTypeError: cart is undefined"),
        (GO, ").Total(", ").Add("),
        (RUST, "left: 40", "left: 4"),
        (RUST, "shop::cart::total", "shop::cart::tax"),
        (DOTNET, "<Total>", "<Tax>"),
    ];
    for (trace, from, to) in changes {
        assert_ne!(of_trace(trace).id, of_trace(&trace.replace(from, to)).id, "{from} -> {to}");
    }
}

#[test]
fn messages_that_differ_only_by_chance_match() {
    let pairs = [
        ("bind 127.0.0.1:43121 failed", "bind 10.2.0.14:8080 failed"),
        ("no user 1d5bf7e4-8d96-4310-9f32-ec9edaa2380c", "no user abcdefab-0000-4310-9f32-ec9edaa23801"),
        ("group-E9D3221C1EB6 not found", "group-523986131536 not found"),
        ("session usr_9f3ab2c1 is gone", "session usr_00a1bb7e is gone"),
        ("cannot open /tmp/tmpab_x9k/db.lock", "cannot open /var/folders/zz/T/q81/db.lock"),
        ("cannot open /tmp/qwhzk", "cannot open /tmp/ab1x"),
        ("cannot open C:\\a\\1\\cart.json", "cannot open D:\\work\\cart.json"),
        ("gave up after 1m30.5s", "gave up after 503 ms"),
        ("stale at 2027-01-04T10:00:00.123Z", "stale at 2026-12-31 23:59:59+01:00"),
        ("Cart@1b6d3586 is closed", "Cart@45407 is closed"),
        ("order 17 is late expected:<1> but was:<0>", "order 9 is late expected:<1> but was:<0>"),
        ("expected 200 from http://localhost:4312/a", "expected 200 from http://localhost:39001/a"),
        ("expected ready within 5003ms", "expected ready within 5120ms"),
        ("expected 1598964934681 to be later", "expected 1798964930000 to be later"),
        ("cart_test.go:12: got 1, want 2", "cart_test.go:40: got 1, want 2"),
        ("retrying 1\nretrying 2\ngave up", "retrying 1\ngave up"),
    ];
    for (one, other) in pairs {
        assert_eq!(of_message(one).id, of_message(other).id, "{one}");
    }
}

#[test]
fn messages_that_differ_in_substance_do_not() {
    let pairs = [
        ("expected:<1> but was:<0>", "expected:<1> but was:<2>"),
        ("expected: <12840> but was: <14200>", "expected: <12840> but was: <14201>"),
        ("Expected total 128.40, received 142.00", "Expected total 128.40, received 128.41"),
        ("Total() = 41, want 42", "Total() = 40, want 42"),
        ("41 != 42", "-41 != 42"),
        ("expected 1500000000 bytes, got 0", "expected 1600000000 bytes, got 0"),
        ("found 3 rows instead of 4", "found 0 rows instead of 4"),
        ("expected 30s, got 60s", "expected 30s, got 90s"),
        ("expected 'sku1', got 'sku2'", "expected 'sku1', got 'sku3'"),
        ("Request failed with status code 503", "Request failed with status code 500"),
        ("HTTP/1.1 401", "HTTP/1.1 403"),
        ("503 Server Error for url", "500 Server Error for url"),
        ("migrate: exit status 1", "migrate: exit status 137"),
        ("ORA-00060 raised", "ORA-00942 raised"),
        ("GET /api/orders/7 failed", "GET /api/users/7 failed"),
        ("cannot open /home/ci/a.json", "cannot open /home/ci/b.json"),
        ("接続できません", "合計が違います"),
    ];
    for (one, other) in pairs {
        assert_ne!(of_message(one).id, of_message(other).id, "{one}");
    }
}

#[test]
fn a_thread_dump_is_passed_over_for_the_real_stack() {
    let trace = |thread: &str, waiter: &str| {
        format!(
            "TimeoutException: gave up\n\n\"{thread}\" daemon prio=5 tid=9 runnable\njava.lang.Thread.State: NEW\n        \
             at com.acme.{thread}.run(A.java:1)\n\n\tat com.acme.Cluster.{waiter}(Cluster.java:2)"
        )
    };
    assert_eq!(of_trace(&trace("Pool", "start")), of_trace(&trace("Timer", "start")));
    assert_ne!(of_trace(&trace("Pool", "start")).id, of_trace(&trace("Pool", "stop")).id);
}

#[test]
fn a_generic_message_is_told_apart_by_step_and_output_or_not_at_all() {
    for message in ["", "Failed", "exit status 1", "exited with error code 1", "run_test.go:9: exit status 1"]
    {
        assert_eq!(of_message(message).strength, Strength::Blank, "{message}");
    }
    let with = |step: &str, output: &str| {
        let evidence =
            Evidence { step: step.into(), output: output.into(), ..failure("", "exit status 1", "") };
        Signature::of(&evidence, SUITE)
    };
    let locked = with("", "starting 3 workers\nERROR: table is locked");
    assert_eq!(locked.strength, Strength::Local);
    assert_eq!(locked, with("", "warming up\nERROR: table is locked"));
    assert_ne!(locked.id, with("", "ERROR: no such column").id);
    assert_ne!(with("log in", "").id, with("pay", "").id);
    assert_eq!(with("", "all quiet\nFAILED").strength, Strength::Blank);
}

#[test]
fn only_a_place_or_a_distinctive_message_means_the_same_in_another_test() {
    assert_eq!(of_trace(JAVA).strength, Strength::Specific);
    assert_eq!(of_message("element is detached from the page document").strength, Strength::Specific);
    assert_eq!(of_message("expected cart total price 1 but was 0").strength, Strength::Local);
    assert_eq!(of_message("Test timeout of 30000ms exceeded while running hooks").strength, Strength::Local);
}

#[test]
fn unrelated_tests_share_the_cause_of_an_outage() {
    let other = JAVA.replace("order 8812 was not saved", "no invoice").replace("cart.Cart", "bill.Bill");
    assert_ne!(of_trace(JAVA).id, of_trace(&other).id);
    assert_eq!(of_trace(JAVA).cause, of_trace(&other).cause);
    let go = of_message("a_test.go:3: load cart: dial tcp 10.0.0.1:5432: connect: connection refused");
    assert_eq!(go.cause, of_message("connect ECONNREFUSED 10.0.0.1:5432").cause);
}

#[test]
fn symptoms_are_of_machines_and_networks_only() {
    let phrase = |message| Symptom::of(&failure("", message, "")).map(|symptom| symptom.phrase);
    assert_eq!(phrase("Request failed with status code 503"), Some("gateway error"));
    assert_eq!(phrase("write: No space left on device"), Some("disk full"));
    for message in ["timed out after 503 ms", "expected 502 but was 501", "status code 500"] {
        assert_eq!(phrase(message), None, "{message}");
    }
}

#[test]
fn own_files_leave_out_libraries() {
    let files = TRACES.map(|trace| own_files(&failure("", "", trace), SUITE).join(" "));
    let expected = [
        "com/acme/store/Orders.java com/acme/cart/Cart.java com/acme/cart/CartTest.java",
        "/home/ci/build-41/shop/cart.py /home/ci/build-41/tests/test_cart.py",
        "tests/test_cart.py",
        "/home/ci/build-41/web/cart.ts /home/ci/build-41/web/cart.spec.ts",
        "/home/ci/build-41/cart/cart.go",
        "src/cart.rs",
        "C:/build-41/Cart.cs C:/build-41/CartTests.cs",
    ];
    assert_eq!(files, expected);
}

#[test]
fn a_summary_is_one_line_with_values_and_root_cause() {
    assert_eq!(
        summary(&failure("java.lang.IllegalStateException", "order 8812 was not saved", JAVA)),
        "IllegalStateException: order 8812 was not saved; caused by java.sql.SQLException: deadlock detected"
    );
    assert_eq!(
        summary(&failure("", "", JAVASCRIPT)),
        "Error: expect(received).toBe(expected); Expected: 42; Received: 40"
    );
    assert_eq!(summary(&failure("java.lang.AssertionError", "", "")), "AssertionError");
    assert_eq!(summary(&failure("", &"é".repeat(900), "")).chars().count(), MAX_SUMMARY_CHARS + 1);
}

#[test]
fn no_splice_of_real_traces_panics() {
    let mut random = fastrand::Rng::with_seed(7);
    let extra = "é› ❯ /a C:\\ 1.2.3.4:5 2027-01-04T10:00:00Z 0x 1,000 µs \"t\" prio=1\nCaused by:\n\x1b[";
    let letters: Vec<char> = TRACES.concat().chars().chain(extra.repeat(12).chars()).collect();
    for _ in 0..1000 {
        let mut splice = || -> String {
            let pieces = (0..8).map(|_| (random.usize(..letters.len()), random.usize(..60)));
            pieces.flat_map(|(start, length)| letters[start..].iter().take(length)).collect()
        };
        let evidence = Evidence { output: splice(), ..failure("", &splice(), &splice()) };
        assert_eq!(Signature::of(&evidence, SUITE), Signature::of(&evidence.clone(), SUITE));
        assert!(!summary(&evidence).contains('\n'));
        assert!(own_files(&evidence, SUITE).len() <= MAX_OWN_FILES);
    }
}
