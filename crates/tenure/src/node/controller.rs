//! The controller role of a node.

use std::sync::Arc;

use axum::Router;
use tenure_controller::{Controller, Tokens, http};
use tokio_util::task::AbortOnDropHandle;

use super::collector::Collector;
use super::{Contact, Plan, service};

/// Gives its API, and what it does for others through the broker.
pub fn start(
    controller: Arc<Controller>,
    plan: &Plan,
    contact: &Contact,
    collector: Option<Collector>,
) -> (Router, Vec<AbortOnDropHandle<()>>) {
    let user = std::env::var("USER").unwrap_or_else(|_| "local".into());
    let admin = plan.admin_token.as_deref().map(|token| (token, "admin"));
    let built_in = admin.into_iter().chain([(&*contact.token, &*user)]);
    let (tokens, mut services) = (Arc::new(Tokens::new(controller.bus.clone(), built_in)), Vec::new());
    if plan.is_here_to_stay() || plan.finishes_a_restore {
        let controller = controller.clone();
        services.push(service(async move { controller.take_mail().await }));
    }
    if plan.is_here_to_stay() {
        let (controller, tokens) = (controller.clone(), tokens.clone());
        services.push(service(async move { _ = tokio::join!(controller.relay_events(), tokens.follow()) }));
    }
    if let Some(collector) = collector {
        let controller = controller.clone();
        services
            .push(service(async move { controller.export_traces(|spans| collector.export(spans)).await }));
    }
    (http::router(controller, tokens), services)
}
