//! Checks a webhook's signature, in GitHub's form or that of Standard Webhooks.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::Message;
use crate::digest::Digest;
use crate::ids::LetterId;
use crate::time::{Span, Time};

/// How far a signed time may be from ours, as Standard Webhooks recommends.
const TOLERANCE: Span = Span::seconds(300);

impl Message<'_> {
    /// If `secret` signed it, gives an id that is the same for each delivery of the same event.
    pub fn signed_with(&self, secret: &str, now: Time) -> Option<LetterId> {
        let delivery = self.standard_delivery(secret, now).or_else(|| self.github_delivery(secret))?;
        Some(LetterId::derive(("webhook", delivery)))
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(given, _)| given.eq_ignore_ascii_case(name)).map(|(_, value)| *value)
    }

    fn github_delivery(&self, secret: &str) -> Option<Digest> {
        let signature = hex::decode(self.header("x-hub-signature-256")?.strip_prefix("sha256=")?).ok()?;
        mac(secret.as_bytes(), &[self.body]).verify_slice(&signature).ok()?;
        Some(Digest::of(self.header("x-github-delivery").map_or(self.body, str::as_bytes)))
    }

    fn standard_delivery(&self, secret: &str, now: Time) -> Option<Digest> {
        let (id, seconds) = (self.header("webhook-id")?, self.header("webhook-timestamp")?);
        let sent = Time::from_millis(seconds.parse::<u64>().ok()?.checked_mul(1000)?);
        // A sender that changes its secret signs with both for a while.
        let signatures = self.header("webhook-signature")?.split(' ');
        let signatures =
            signatures.filter_map(|signature| STANDARD.decode(signature.strip_prefix("v1,")?).ok());
        // The standard's secrets are base64. Senders that take any text sign with it as it is.
        let decoded = STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok();
        let keys = decoded.as_deref().filter(|key| !key.is_empty()).into_iter().chain([secret.as_bytes()]);
        let mut macs = keys.map(|key| mac(key, &[id.as_bytes(), b".", seconds.as_bytes(), b".", self.body]));
        let is_signed =
            macs.any(|mac| signatures.clone().any(|given| mac.clone().verify_slice(&given).is_ok()));
        (is_signed && (now - sent).max(sent - now) <= TOLERANCE).then(|| Digest::of(id.as_bytes()))
    }
}

/// Its `verify_slice` compares in constant time.
fn mac(key: &[u8], parts: &[&[u8]]) -> Hmac<Sha256> {
    let mac = Hmac::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().fold(mac, Mac::chain_update)
}
