use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::coop::{consume_budget, has_budget_remaining};

use super::*;

const PATIENCE: Duration = Duration::from_secs(60);
const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nhi";

type Peer = BufReader<TcpStream>;

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

async fn accept(listener: &TcpListener) -> Peer {
    BufReader::new(listener.accept().await.unwrap().0)
}

/// Gives the head of the request.
async fn answer(peer: &mut Peer, reply: &str) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(peer.read_line(&mut head).await.unwrap(), 0);
    }
    peer.write_all(reply.as_bytes()).await.unwrap();
    head.to_lowercase()
}

fn client() -> Client {
    Client::through(Matcher::builder().build_lossy(), PATIENCE, PATIENCE)
}

async fn send(client: &Client, url: &str) -> Result<Response, Error> {
    let (url, headers) = (&url.parse().unwrap(), HeaderMap::new());
    client.send(Request { method: Method::GET, url, headers, body: Bytes::new(), timeout: PATIENCE }).await
}

async fn get(client: &Client, url: &str) -> Result<Vec<u8>, Error> {
    let (mut response, mut body) = (send(client, url).await?, Vec::new());
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
    }
    Ok(body)
}

#[tokio::test]
async fn a_connection_is_reused_until_the_server_closes_it() {
    let (listener, address) = listen().await;
    let (client, url) = (client(), format!("http://a%40b:c@{address}/x?y#z"));
    let (body, (head, mut peer)) = tokio::join!(get(&client, &url), async {
        let mut peer = accept(&listener).await;
        (answer(&mut peer, OK).await, peer)
    });
    assert_eq!(body.unwrap(), b"hi");
    assert!(head.starts_with(&format!("get /x?y http/1.1\r\nhost: {address}\r\n")), "{head}");
    assert!(head.contains("authorization: basic yubiomm="), "{head}");

    assert!(tokio::join!(get(&client, &url), answer(&mut peer, OK)).0.is_ok());
    drop(peer);
    // The runtime hears of the close when it next looks at its sockets.
    tokio::task::yield_now().await;
    assert!(
        tokio::join!(get(&client, &url), async { answer(&mut accept(&listener).await, OK).await }).0.is_ok()
    );
}

/// Gives the server's end of the connection.
async fn answer_anew(listener: &TcpListener, reply: &str) -> Peer {
    let mut peer = accept(listener).await;
    answer(&mut peer, reply).await;
    peer
}

#[tokio::test]
async fn a_request_that_a_closed_connection_never_carried_goes_on_a_new_one() {
    let (listener, address) = listen().await;
    let (client, url) = (client(), format!("http://{address}"));
    drop(tokio::join!(get(&client, &url), answer_anew(&listener, OK)));
    tokio::task::yield_now().await;

    tokio::spawn(async move { answer_anew(&listener, OK).await });
    // A busy task is not shown the close until it has yielded.
    while has_budget_remaining() {
        consume_budget().await;
    }
    assert_eq!(get(&client, &url).await.unwrap(), b"hi");
}

#[tokio::test]
async fn a_request_that_the_server_may_have_seen_is_not_sent_again() {
    let (listener, address) = listen().await;
    let (client, url) = (client(), format!("http://{address}"));
    let (_, mut peer) = tokio::join!(get(&client, &url), answer_anew(&listener, OK));
    drop(listener);

    let (outcome, _) = tokio::join!(get(&client, &url), async move { answer(&mut peer, "").await });

    assert!(matches!(outcome, Err(Error::Broken(_))), "{outcome:?}");
}

#[tokio::test]
async fn the_rest_of_a_body_that_was_left_unread_is_not_taken_for_the_next_reply() {
    let (listener, address) = listen().await;
    let (client, url) = (client(), format!("http://{address}"));
    let lookalike = OK.replace("hi", "no");
    let start = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", lookalike.len());
    let (unread, mut first) = tokio::join!(send(&client, &url), answer_anew(&listener, &start));
    drop(unread);

    let _ = first.write_all(lookalike.as_bytes()).await;

    assert_eq!(tokio::join!(get(&client, &url), answer_anew(&listener, OK)).0.unwrap(), b"hi");
}

#[tokio::test]
async fn an_idle_connection_is_closed() {
    let (listener, address) = listen().await;
    let client = Client::through(Matcher::builder().build_lossy(), PATIENCE, Duration::from_millis(10));
    let serve = async {
        let mut peer = accept(&listener).await;
        answer(&mut peer, OK).await;
        peer.read_line(&mut String::new()).await.unwrap()
    };
    let url = format!("http://{address}");
    assert!(matches!(tokio::join!(get(&client, &url), serve), (Ok(_), 0)));
}

#[tokio::test]
async fn a_proxy_gets_plain_requests_whole_and_is_asked_for_a_tunnel_for_the_others() {
    let ((listener, address), (_unused, server)) = (listen().await, listen().await);
    let client = Client::through(
        Matcher::builder().all(format!("http://me:pw@{address}")).build_lossy(),
        PATIENCE,
        PATIENCE,
    );
    for (scheme, reply, start) in [
        ("http", OK, format!("get http://{server}/x http/1.1")),
        ("https", "HTTP/1.1 403 Forbidden\r\n\r\n", format!("connect {server} http/1.1")),
    ] {
        let url = format!("{scheme}://{server}/x");
        let (body, head) =
            tokio::join!(get(&client, &url), async { answer(&mut accept(&listener).await, reply).await });
        assert!(head.starts_with(&start) && head.contains("proxy-authorization: basic bwu6chc="), "{head}");
        assert!(matches!((scheme, body), ("http", Ok(_)) | ("https", Err(Error::Unconnected(_)))));
    }
}
