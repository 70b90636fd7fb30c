use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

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

async fn get(client: &Client, url: &str) -> Result<Vec<u8>, Error> {
    let (url, headers) = (&url.parse().unwrap(), HeaderMap::new());
    let request = Request { method: Method::GET, url, headers, body: Bytes::new(), timeout: PATIENCE };
    let (mut response, mut body) = (client.send(request).await?, Vec::new());
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
    }
    Ok(body)
}

#[tokio::test]
async fn a_connection_is_reused_until_the_server_closes_it() {
    let (listener, address) = listen().await;
    let (client, url) = (
        Client::through(Matcher::builder().build_lossy(), PATIENCE, PATIENCE),
        format!("http://a%40b:c@{address}/x?y#z"),
    );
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
