//! Keeps a fresh OAUTHBEARER token in every client, from one thread for each source of tokens.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use router_config::{Sasl, Time};
use router_core::{Problem, Text};
use router_security::Token;
use tracing::warn;

use super::client::HasClient;
use super::native;

const SOONEST: Duration = Duration::from_millis(500);
const LATEST: Duration = Duration::from_secs(3600);
const RETRY: Duration = Duration::from_secs(2);
/// A file can be replaced long before its token expires.
const FILE_INTERVAL: Duration = Duration::from_secs(10);

struct Keeper {
    sasl: Arc<Sasl>,
    state: Mutex<(Token, Vec<Weak<dyn HasClient>>)>,
}

static KEEPERS: Mutex<Vec<Arc<Keeper>>> = Mutex::new(Vec::new());

/// Only the first caller for a source waits for a token.
fn keeper(sasl: &Arc<Sasl>) -> Result<Arc<Keeper>, Problem> {
    let mut keepers = KEEPERS.lock();
    if let Some(keeper) = keepers.iter().find(|keeper| keeper.sasl == *sasl) {
        return Ok(Arc::clone(keeper));
    }
    let token = Token::fetch(sasl).map_err(|why| Problem::failed(why).help("check the settings under `sasl`"))?;
    let keeper = Arc::new(Keeper { sasl: Arc::clone(sasl), state: Mutex::new((token, Vec::new())) });
    let own = Arc::clone(&keeper);
    thread::Builder::new().name("tokens".to_owned()).spawn(move || own.run()).map_err(Problem::failed)?;
    Ok(Arc::clone(keepers.push_mut(keeper)))
}

/// For a connection of the router's own client.
pub fn current(sasl: &Arc<Sasl>) -> Result<String, Problem> {
    Ok(keeper(sasl)?.state.lock().0.value.clone())
}

/// Gives a librdkafka client the present token, and each later one.
pub fn supply(sasl: &Arc<Sasl>, client: &Arc<impl HasClient + 'static>) -> Result<(), Problem> {
    let keeper = keeper(sasl)?;
    let (token, clients) = &mut *keeper.state.lock();
    clients.retain(|client| client.strong_count() > 0);
    clients.push(Arc::downgrade(client) as Weak<dyn HasClient>);
    match native::set_token(client.client(), token, &sasl.extensions) {
        // The next token will reach it, and the failure to get one has been logged.
        Err(_) if token.expires <= Time::now() => Ok(()),
        set => set.map_err(|why| {
            Problem::invalid(format!("librdkafka refuses the token: {why}")).help("correct `sasl.extensions`")
        }),
    }
}

impl Keeper {
    fn run(&self) {
        loop {
            let left = self.state.lock().0.expires.0.saturating_sub(Time::now().0);
            let half = Duration::from_millis(u64::try_from(left / 2).unwrap_or(0));
            thread::sleep(half.clamp(SOONEST, if self.sasl.token_file.is_some() { FILE_INTERVAL } else { LATEST }));
            while let Err(why) = self.refresh() {
                warn!("{}; trying again", Text(&why));
                thread::sleep(RETRY);
            }
        }
    }

    fn refresh(&self) -> Result<(), String> {
        let fresh = Token::fetch(&self.sasl)?;
        let (token, clients) = &mut *self.state.lock();
        *token = fresh;
        let mut clients = clients.iter().filter_map(Weak::upgrade);
        clients.try_for_each(|client| native::set_token(client.client(), token, &self.sasl.extensions))
    }
}
