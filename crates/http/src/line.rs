//! One connection, which moves only while someone drives it.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::PROXY_AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::TrySendError;
use hyper::client::conn::http1::{Connection, SendRequest, handshake};
use hyper::rt::{Read, Write};
use hyper_util::client::proxy::matcher::Intercept;
use tokio::time::Sleep;
use url::{Position, Url};

use crate::{Error, origin, root_cause, uri};

type Failure = TrySendError<http::Request<Full<Bytes>>>;

pub trait Socket: Read + Write + Send + Unpin {}

impl<T: Read + Write + Send + Unpin> Socket for T {}

pub struct Line {
    pub origin: Box<str>,
    pub host: HeaderValue,
    /// A proxy that reads each request, as one does that is not asked for a tunnel.
    forwarder: Option<Intercept>,
    sender: SendRequest<Full<Bytes>>,
    /// None once it has closed.
    connection: Option<Connection<Box<dyn Socket>, Full<Bytes>>>,
}

impl Line {
    pub async fn open(
        socket: Box<dyn Socket>,
        url: &Url,
        forwarder: Option<Intercept>,
    ) -> Result<Self, Error> {
        let (sender, connection) =
            handshake(socket).await.map_err(|error| Error::Unconnected(root_cause(&error)))?;
        let host = url[Position::BeforeHost..Position::AfterPort].parse().expect("a URL's host is ASCII");
        Ok(Self { origin: origin(url).into(), host, forwarder, sender, connection: Some(connection) })
    }

    /// What the request's first line names.
    pub fn target(&self, url: &Url, headers: &mut HeaderMap) -> Result<Uri, Error> {
        let Some(proxy) = &self.forwarder else {
            return uri(&url[Position::BeforePath..Position::AfterQuery]);
        };
        headers.extend(proxy.basic_auth().map(|login| (PROXY_AUTHORIZATION, login.clone())));
        uri(&format!("http://{}", &url[Position::BeforeHost..Position::AfterQuery]))
    }

    pub fn send(
        &mut self,
        request: http::Request<Full<Bytes>>,
    ) -> impl Future<Output = Result<http::Response<Incoming>, Failure>> + use<> {
        self.sender.try_send_request(request)
    }

    /// Only this connection can make `work` ready, so nothing else need wake the task. If `work` is pending only
    /// because the task has spent its budget, so is the deadline, which then has the task polled again.
    pub async fn drive<T>(
        &mut self,
        work: impl Future<Output = T>,
        deadline: &mut Pin<Box<Sleep>>,
    ) -> Result<T, Error> {
        let mut work = pin!(work);
        poll_fn(|context| {
            self.advance(context);
            match work.as_mut().poll(&mut unheard()) {
                Poll::Ready(done) => Poll::Ready(Ok(done)),
                Poll::Pending => deadline.poll_unpin(context).map(|()| Err(Error::TimedOut)),
            }
        })
        .await
    }

    /// Whether it can take a request. This also makes it forget the last task that drove it.
    pub fn is_idle(&mut self) -> bool {
        self.advance(&mut unheard());
        self.connection.is_some() && self.sender.is_ready()
    }

    /// A connection's error also reaches whoever waits for its response.
    fn advance(&mut self, context: &mut Context<'_>) {
        self.connection.take_if(|connection| connection.poll_unpin(context).is_ready());
    }
}

fn unheard() -> Context<'static> {
    Context::from_waker(Waker::noop())
}
