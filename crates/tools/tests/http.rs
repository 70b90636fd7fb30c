use std::process::Command;

use tenure_core::operation::{HttpRequest, RequestEnd};
use tenure_core::time::Span;
use tenure_tools::HttpTools;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

const SECRET: &str = "hunter2";

fn post(scheme: &str, address: std::net::SocketAddr) -> HttpRequest {
    HttpRequest {
        method: "POST".into(),
        url: format!("{scheme}://{address}/hook?key={SECRET}").parse().unwrap(),
        headers: vec![("Idempotency-Key".into(), "k1".into())],
        body: Some("{}".into()),
        timeout: Span::seconds(30),
    }
}

async fn listen() -> (TcpListener, HttpRequest) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let request = post("http", listener.local_addr().unwrap());
    (listener, request)
}

async fn answer(stream: &mut TcpStream, reply: &str) -> String {
    let mut request = Vec::new();
    while !request.ends_with(b"\r\n\r\n{}") {
        request.push(stream.read_u8().await.unwrap());
    }
    stream.write_all(reply.as_bytes()).await.unwrap();
    String::from_utf8(request).unwrap()
}

fn nobody_else_called(listener: TcpListener) -> bool {
    listener.into_std().unwrap().accept().is_err()
}

#[tokio::test]
async fn a_redirect_is_the_reply() {
    let (listener, request) = listen().await;
    let tools = HttpTools::default();
    let reply = "HTTP/1.1 307 Moved\r\nlocation: /elsewhere\r\ncontent-length: 5\r\n\r\nmoved";
    let (end, seen) = tokio::join!(tools.send(request), async {
        answer(&mut listener.accept().await.unwrap().0, reply).await
    });
    assert_eq!(end, RequestEnd::Replied { status: 307, body: "moved".into() });
    assert!(
        seen.starts_with("POST /hook?key=hunter2 ") && seen.contains("idempotency-key: k1\r\n"),
        "{seen}"
    );
}

#[test]
fn plain_http_needs_no_ca_certificates() {
    let none = tempfile::tempdir().unwrap();
    let mut test = Command::new(std::env::current_exe().unwrap());
    test.arg("a_redirect_is_the_reply")
        .env("SSL_CERT_DIR", none.path())
        .env("SSL_CERT_FILE", none.path().join("none"));
    let report = String::from_utf8(test.output().unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
}

#[tokio::test]
async fn a_pooled_connection_that_breaks_is_not_tried_again() {
    let (listener, first) = listen().await;
    let (tools, second) = (HttpTools::default(), post("http", listener.local_addr().unwrap()));
    let ((first, second), ()) =
        tokio::join!(async { (tools.send(first).await, tools.send(second).await) }, async {
            let mut stream = listener.accept().await.unwrap().0;
            answer(&mut stream, "HTTP/1.1 204 No Content\r\n\r\n").await;
            answer(&mut stream, "").await;
        });
    assert_eq!(first, RequestEnd::Replied { status: 204, body: String::new() });
    assert_eq!(second, RequestEnd::Broken("connection closed before message completed".into()));
    assert!(nobody_else_called(listener));
}

#[tokio::test]
async fn the_time_out_covers_the_body() {
    let (listener, request) = listen().await;
    let tools = HttpTools::default();
    let (end, _still_open) =
        tokio::join!(tools.send(HttpRequest { timeout: Span::seconds(1), ..request }), async {
            let mut stream = listener.accept().await.unwrap().0;
            answer(&mut stream, "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\npart").await;
            stream
        });
    assert_eq!(end, RequestEnd::Broken("no whole reply within 1s".into()));
}

#[tokio::test]
async fn an_endless_body_is_cut() {
    let (listener, request) = listen().await;
    tokio::spawn(async move {
        let mut stream = listener.accept().await.unwrap().0;
        answer(&mut stream, "HTTP/1.1 200 OK\r\n\r\n").await;
        while stream.write_all("words ".repeat(10_000).as_bytes()).await.is_ok() {}
    });
    let end = HttpTools::default().send(request).await;
    assert!(
        matches!(end, RequestEnd::Replied { status: 200, body } if body.ends_with(" words \n[cut at 8 MiB]\n"))
    );
}

#[tokio::test]
async fn what_never_left_is_not_sent_and_shows_no_secret() {
    let deaf = TcpSocket::new_v4().unwrap();
    deaf.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let to = |scheme| post(scheme, deaf.local_addr().unwrap());
    let tools = HttpTools::default();
    for (request, saying) in [
        (to("http"), "Connection refused"),
        (to("https"), "Connection refused"),
        (to("ftp"), "scheme"),
        (HttpRequest { method: "NO GOOD".into(), ..to("http") }, "not an HTTP method"),
        (
            HttpRequest { headers: vec![("key".into(), format!("{SECRET}\n"))], ..to("http") },
            "the header `key`",
        ),
    ] {
        let end = tools.send(request).await;
        assert!(
            matches!(&end, RequestEnd::NotSent(why) if why.contains(saying) && !why.contains(SECRET)),
            "{end:?}"
        );
    }
}
