//! JSON-RPC, one message a line. Sending only queues, so every wait here can be dropped and begun again.

use bytes::BytesMut;
use serde::Deserialize;
use serde_json::{Value, json};
use tenure_core::conversation::{FailureKind, ModelFailure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::broken;

/// Of one message, and of all that waits to be sent.
pub const MOST_BYTES: usize = 32 << 20;
const NEEDS_AUTHENTICATION: i64 = -32000;
const NO_SUCH_METHOD: i64 = -32601;

pub struct Rpc {
    stream: UnixStream,
    unread: BytesMut,
    /// So much of `unread` is known to hold no line break.
    searched: usize,
    unsent: BytesMut,
    requests: u64,
}

#[derive(Deserialize)]
pub struct Message {
    pub id: Option<Value>,
    pub method: Option<String>,
    #[serde(default)]
    pub params: Value,
    #[serde(default)]
    result: Value,
    error: Option<Error>,
}

#[derive(Deserialize)]
struct Error {
    code: i64,
    #[serde(default)]
    message: String,
    data: Option<Value>,
}

impl Message {
    pub fn answers(&self, request: u64) -> bool {
        self.method.is_none() && self.id.as_ref().is_some_and(|id| *id == request)
    }

    pub fn into_result(self) -> Result<Value, ModelFailure> {
        let Some(Error { code, message, data }) = self.error else { return Ok(self.result) };
        let kind = if code == NEEDS_AUTHENTICATION { FailureKind::Unauthorized } else { FailureKind::Broken };
        let data = data.map(|data| format!(" {data}")).unwrap_or_default();
        Err(ModelFailure { kind, detail: format!("the outside agent says: {message}{data}") })
    }
}

impl Rpc {
    pub fn new(stream: UnixStream) -> Self {
        Self { stream, unread: BytesMut::new(), searched: 0, unsent: BytesMut::new(), requests: 0 }
    }

    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.send(json!({"id": self.requests, "method": method, "params": params}));
        self.requests
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    pub fn respond(&mut self, id: Value, result: Value) {
        self.send(json!({"id": id, "result": result}));
    }

    /// Says that Tenure has no such method, if the message wants an answer.
    pub fn turn_down(&mut self, message: Message) {
        if let (Some(id), Some(_)) = (message.id, message.method) {
            self.send(json!({"id": id, "error": {"code": NO_SUCH_METHOD, "message": "Method not found"}}));
        }
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.unsent.extend_from_slice(format!("{message}\n").as_bytes());
    }

    /// Passes over all that comes before the answer, such as the replay of a session that is loaded.
    pub async fn answer_to(&mut self, request: u64) -> Result<Message, ModelFailure> {
        loop {
            match self.next().await? {
                message if message.answers(request) => return Ok(message),
                message => self.turn_down(message),
            }
        }
    }

    pub async fn call(&mut self, method: &str, params: Value) -> Result<Message, ModelFailure> {
        let request = self.request(method, params);
        self.answer_to(request).await
    }

    /// Sends what is queued meanwhile.
    pub async fn next(&mut self) -> Result<Message, ModelFailure> {
        loop {
            while let Some(end) = self.unread[self.searched..].iter().position(|byte| *byte == b'\n') {
                let line = self.unread.split_to(std::mem::take(&mut self.searched) + end + 1);
                match serde_json::from_slice(&line) {
                    Ok(message) => return Ok(message),
                    Err(error) if line.trim_ascii_start().starts_with(b"{") => {
                        return Err(broken(format!(
                            "the outside agent sent a message that cannot be read: {error}"
                        )));
                    }
                    // Wrappers print banners.
                    Err(_) => {}
                }
            }
            self.searched = self.unread.len();
            if self.unread.len().max(self.unsent.len()) > MOST_BYTES {
                return Err(broken(format!(
                    "a message to or from the outside agent is over {MOST_BYTES} bytes"
                )));
            }
            let (mut reader, mut writer) = self.stream.split();
            let moved = tokio::select! {
                biased;
                written = writer.write_buf(&mut self.unsent), if !self.unsent.is_empty() => written,
                read = reader.read_buf(&mut self.unread) => read,
            };
            if !moved.is_ok_and(|bytes| bytes > 0) {
                return Err(broken("the outside agent has gone"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tenure_dice::for_each_seed;

    use super::*;

    /// The methods of the messages that are read before the first fault.
    async fn read(pieces: Vec<&[u8]>) -> Vec<Option<String>> {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let (mut rpc, mut methods) = (Rpc::new(ours), Vec::new());
        for piece in pieces.into_iter().filter(|piece| !piece.is_empty()) {
            theirs.write_all(piece).await.unwrap();
            rpc.stream.readable().await.unwrap();
            // Each wait is dropped, as a caller may.
            while let Some(next) = tokio::task::unconstrained(rpc.next()).now_or_never() {
                let Ok(message) = next else { return methods };
                methods.push(message.method);
            }
        }
        methods
    }

    #[test]
    fn seeded_cuts_change_nothing_that_is_read_however_damaged_it_is() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        for_each_seed(300, |dice| {
            let methods = [(); 3].map(|()| Some(dice.text()));
            let lines = methods.iter().map(|method| format!("a banner\n{}\r\n", json!({"method": method})));
            let whole = String::from_iter(lines);
            let damaged = dice.damage_text(&whole);
            let mut read_cut =
                |text| runtime.block_on(read(dice.cut(text).into_iter().map(str::as_bytes).collect()));
            assert_eq!(read_cut(&whole), methods);
            assert_eq!(read_cut(&damaged), runtime.block_on(read(vec![damaged.as_bytes()])));
        });
    }
}
