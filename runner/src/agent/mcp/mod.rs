//! The goal tools, served over the Model Context Protocol on standard input and output.

mod budget;
mod catalog;
mod config;
mod results;
mod tools;

use std::collections::BTreeMap;
use std::env;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use donegate_core::support::error::{Context, Result};
use donegate_host::Cancel;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ProtocolVersion, ServerCapabilities,
    ServerConfig, Tool,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::spawn_blocking;

pub use self::config::Config;
use self::tools::{Progress, ToolHandler};
use crate::policy::session::Session;
use crate::policy::session::codex::Profile as CodexProfile;

/// A server that declares this is given Codex's sandbox policy with each call.
const CODEX_SANDBOX_CAPABILITY: &str = "codex/sandbox-state";
/// Clients time out a call that sends no progress.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);

const INSTRUCTIONS: &str = "\
donegate decides whether a goal is done by running its checks. Call GetGoal to see the goal, RunChecks to see what \
still fails, and UpdateGoal with status `complete` when the work is done, or `blocked` if you cannot continue.";

/// Serves until standard input ends.
pub fn serve(config: Config) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .or_fault("cannot start the server")?;
    let served = runtime.block_on(async {
        match (Server { config, listed_tools: Arc::default() })
            .serve(rmcp::transport::stdio())
            .await
        {
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            running => running
                .or_invalid("the client failed the MCP handshake")?
                .waiting()
                .await
                .map(drop)
                .or_fault("the server failed"),
        }
    });
    // Dropping a call cancels its checks. This waits for their cleanup.
    runtime.shutdown_timeout(Duration::from_secs(2));
    served
}

struct Server {
    config: Config,
    /// The tool list that was last sent to the client.
    listed_tools: Arc<Mutex<Option<Vec<Tool>>>>,
}

impl Server {
    /// The configuration, plus the session that the client reports. The model cannot influence it.
    fn resolve_config(&self, context: &RequestContext<RoleServer>) -> Config {
        let mut config = self.config.clone();
        let client = context.client_info().map(|client| client.name).unwrap_or_default();
        let codex_profile = context
            .meta
            .get(CODEX_SANDBOX_CAPABILITY)
            .map(|state| state["permissionProfile"].clone());
        config.grants.session = match (config.grants.session, codex_profile) {
            (None | Some(Session::Codex(_)), Some(profile)) => {
                Some(Session::Codex(CodexProfile::Inline(profile)))
            }
            (None, None) => client.split('-').next().and_then(|harness| harness.parse().ok()),
            (chosen, _) => chosen,
        };
        let client_session = match config.grants.session {
            Some(Session::Claude) => env::var("CLAUDE_CODE_SESSION_ID").ok(),
            _ => context.meta.get("sessionId").and_then(Value::as_str).map(str::to_owned),
        };
        config.session = config.session.or(client_session).filter(|id| !id.trim().is_empty());
        config
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let mut capabilities =
            ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build();
        capabilities.experimental =
            Some(BTreeMap::from([(CODEX_SANDBOX_CAPABILITY.to_owned(), Default::default())]));
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("donegate", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let config = self.resolve_config(&context);
        let tools = spawn_blocking(move || catalog::list_tools(&config))
            .await
            .map_err(to_internal_error)?;
        self.listed_tools.lock().map_err(to_internal_error)?.replace(tools.clone());
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = catalog::ToolKind::from_name(&request.name) else {
            return Err(ErrorData::invalid_params(
                format!("there is no tool `{}`", request.name),
                None,
            ));
        };
        let config = self.resolve_config(&context);
        let cancel = CancelOnDrop(Cancel::default());
        let (progress_sender, progress_receiver) = unbounded_channel();
        let flag = cancel.0.clone();
        let listed_tools = self.listed_tools.clone();
        let work = spawn_blocking(move || {
            let arguments = Value::Object(request.arguments.unwrap_or_default());
            let result = ToolHandler::open(&config, flag, progress_sender)
                .and_then(|mut handler| handler.call(tool, &request.name, arguments));
            let is_stale = listed_tools.lock().is_ok_and(|mut listed_tools| {
                listed_tools
                    .take_if(|listed_tools| *listed_tools != catalog::list_tools(&config))
                    .is_some()
            });
            (result, is_stale)
        });
        context.ct.run_until_cancelled(relay_progress(progress_receiver, &context)).await;
        if context.ct.is_cancelled() {
            cancel.0.cancel();
        }
        let (result, is_stale) = work.await.map_err(to_internal_error)?;
        // From this revision on, lists are not cached and unsolicited notifications are not allowed.
        if is_stale
            && context
                .protocol_version()
                .is_some_and(|version| version.as_str() < ProtocolVersion::V_2026_07_28.as_str())
        {
            let _ = context.peer.notify_tool_list_changed().await;
        }
        Ok(result
            .unwrap_or_else(|error| {
                CallToolResult::structured_error(json!({"error": error.to_string()}))
            })
            .into())
    }
}

/// Forwards progress notifications, if the client requested them, until the channel closes.
async fn relay_progress(
    mut receiver: UnboundedReceiver<Progress>,
    context: &RequestContext<RoleServer>,
) {
    let mut latest: Option<Progress> = None;
    let mut finished_count = 0;
    let mut message_count = 0.0;
    loop {
        match tokio::time::timeout(HEARTBEAT_INTERVAL, receiver.recv()).await {
            Ok(None) => return,
            Ok(update) => latest = update,
            Err(_timeout) => {}
        }
        let (Some(update), Some(token)) = (&latest, context.meta.get_progress_token()) else {
            continue;
        };
        // Progress must increase with each message, so between checks it approaches the next integer.
        (finished_count, message_count) = if update.finished_count > finished_count {
            (update.finished_count, 1.0)
        } else {
            (finished_count, message_count + 1.0)
        };
        let progress = ProgressNotificationParam::new(
            token,
            finished_count as f64 + 1.0 - 1.0 / message_count,
        );
        let _ = context
            .peer
            .notify_progress(
                progress.with_total(update.total_count as f64).with_message(&update.message),
            )
            .await;
    }
}

struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

fn to_internal_error(cause: impl std::fmt::Display) -> ErrorData {
    ErrorData::internal_error(format!("internal error in donegate: {cause}"), None)
}
