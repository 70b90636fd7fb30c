//! The HTTP client that the SDK's transport needs.

use reqwest::{Client, Url, redirect, retry};
use tenure_http::{USER_AGENT_TEXT, install_cryptography, root_cause};
use tokio::sync::OnceCell;

use crate::disk::blocking;
use crate::http::{CONNECT_TIMEOUT, POOL_IDLE};

/// Apart, since reading the system's certificates is slow, and fails where there are none.
static PLAIN: OnceCell<Client> = OnceCell::const_new();
static SECURE: OnceCell<Client> = OnceCell::const_new();

pub async fn client_for(url: &Url) -> Result<Client, String> {
    install_cryptography();
    let builder = Client::builder()
        .user_agent(USER_AGENT_TEXT)
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .pool_idle_timeout(POOL_IDLE)
        .connect_timeout(CONNECT_TIMEOUT);
    let (client, builder) = match url.scheme() {
        "https" => (&SECURE, builder),
        _ => (&PLAIN, builder.tls_certs_only([])),
    };
    client.get_or_try_init(|| blocking(|| builder.build())).await.cloned().map_err(|error| root_cause(&error))
}
