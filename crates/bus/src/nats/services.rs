//! Asks other people's services, for the tools that a pack has on NATS.

use async_nats::connection::State;
use async_nats::{HeaderMap, Message, Request, RequestErrorKind};
use tenure_core::operation::{NatsRequest, RequestEnd};

use super::Nats;

/// How a service of the NATS services API says that it failed.
const ERROR: &str = "Nats-Service-Error";
const ERROR_CODE: &str = "Nats-Service-Error-Code";

impl Nats {
    /// A server closes the connection over a message that is too large, and the node has only the one.
    pub fn check_size(&self, NatsRequest { headers, body, .. }: &NatsRequest) -> Result<(), String> {
        let header_bytes: usize = headers.iter().map(|(name, value)| name.len() + value.len() + 4).sum();
        let (bytes, most) =
            ("NATS/1.0\r\n\r\n".len() + header_bytes + body.len(), self.client.server_info().max_payload);
        (bytes <= most)
            .then_some(())
            .ok_or_else(|| format!("{bytes} bytes is over the broker's limit of {most}"))
    }

    /// Sends the request at most once.
    pub async fn ask_service(&self, request: NatsRequest) -> RequestEnd {
        // The client would keep it, and send it whenever the broker came back.
        if self.client.connection_state() != State::Connected {
            return RequestEnd::NotSent("the broker is out of reach".into());
        }
        if let Err(body) = self.check_size(&request) {
            return RequestEnd::Replied { status: 413, body };
        }
        let NatsRequest { subject, headers, body, timeout } = request;
        let mut map = HeaderMap::new();
        headers.into_iter().for_each(|(name, value)| map.insert(name, value));
        let request = Request::new().headers(map).payload(body.into()).timeout(None);
        match tokio::time::timeout(timeout.into(), self.client.send_request(subject.clone(), request)).await {
            Ok(Ok(reply)) => read(&reply),
            Ok(Err(error)) if error.kind() == RequestErrorKind::NoResponders => {
                RequestEnd::NotSent(format!("no service is listening on `{subject}`"))
            }
            Ok(Err(error)) => RequestEnd::Broken(error.to_string()),
            Err(_) => RequestEnd::Broken(format!("no reply within {timeout}")),
        }
    }
}

fn read(reply: &Message) -> RequestEnd {
    let header = |name| Some(reply.headers.as_ref()?.get(name)?.as_str());
    let body = String::from_utf8_lossy(&reply.payload).into_owned();
    match (header(ERROR), header(ERROR_CODE)) {
        (None, None) => RequestEnd::Replied { status: 200, body },
        (error, code) => RequestEnd::Replied {
            status: code.and_then(|code| code.parse().ok()).filter(|code| *code >= 300).unwrap_or(500),
            body: format!("{}\n{body}", error.unwrap_or_default()).trim().into(),
        },
    }
}
