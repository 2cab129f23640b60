//! Connections to PostgreSQL or SQLite: made on demand, with a deadline on everything.
//!
//! sqlx's own pool hides why it cannot connect, and waits without end to take back a connection that went silent.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use futures::TryStreamExt;
use parking_lot::Mutex;
use sqlx::{
    AnyConnection, AssertSqlSafe, ConnectOptions, Connection, Either, Error, Executor, FromRow,
    any::{AnyConnectOptions, AnyRow},
};
use tokio::{sync::Semaphore, time::timeout};
use url::Url;
use weir_engine::failure::Failure;

use super::{
    migrate,
    postgres_uri::{self, in_uri},
    sql::{Dialect, Sql},
};
use crate::{Backoff, Secrets, Settings, net};

const DEADLINE: Duration = Duration::from_secs(15);
const POSTGRES_CONNECTIONS: usize = 4;
/// A connection that has been idle for longer is pinged before it is used.
const TRUSTED_FOR: Duration = Duration::from_millis(200);
const KEPT_FOR: Duration = Duration::from_secs(30);
/// The timeouts match [`DEADLINE`]. Scans are off, since a plan made for an empty table is reused once it is full.
const POSTGRES_SESSION: &str = "set statement_timeout = '15s'; set idle_in_transaction_session_timeout = '15s'; \
     set enable_seqscan = off; set enable_bitmapscan = off; set jit = off";

pub struct Database {
    backend: Backend,
    turns: Semaphore,
    idle: Mutex<Vec<Idle>>,
}

enum Backend {
    Postgres { secret: String, secrets: Secrets, state: PathBuf },
    Sqlite(PathBuf),
}

struct Idle {
    connection: AnyConnection,
    uri: String,
    since: Instant,
}

#[derive(Default)]
struct Answer {
    changed: u64,
    rows: Vec<AnyRow>,
}

impl Database {
    pub fn postgres(namespace: &str, secret: &str, Settings { secrets, state, .. }: &Settings) -> Arc<Self> {
        let backend = Backend::Postgres { secret: secret.to_owned(), secrets: secrets.clone(), state: state.clone() };
        Self::shared(format!("postgres {namespace} {secret}"), backend, POSTGRES_CONNECTIONS)
    }

    /// One connection, because SQLite has one writer at a time, and a queue is fairer than its lock.
    pub fn sqlite(folder: &Path) -> Arc<Self> {
        Self::shared(format!("sqlite {}", folder.display()), Backend::Sqlite(folder.join("store.db")), 1)
    }

    /// The flows of one process share their connections.
    fn shared(name: String, backend: Backend, connections: usize) -> Arc<Self> {
        static OPEN: Mutex<BTreeMap<String, Weak<Database>>> = Mutex::new(BTreeMap::new());
        let mut open = OPEN.lock();
        open.get(&name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let database = Arc::new(Self { backend, turns: Semaphore::new(connections), idle: Mutex::default() });
            open.insert(name, Arc::downgrade(&database));
            database
        })
    }

    /// The number of rows changed.
    pub async fn execute(&self, statement: Sql) -> Result<u64, Failure> {
        self.transaction(vec![statement]).await
    }

    pub async fn transaction(&self, statements: Vec<Sql>) -> Result<u64, Failure> {
        Ok(self.run(statements).await?.changed)
    }

    pub async fn rows<T: for<'r> FromRow<'r, AnyRow>>(&self, statement: Sql) -> Result<Vec<T>, Failure> {
        self.rows_of(vec![statement]).await
    }

    /// Runs the statements in one transaction, and returns the rows of all of them.
    pub async fn rows_of<T: for<'r> FromRow<'r, AnyRow>>(&self, statements: Vec<Sql>) -> Result<Vec<T>, Failure> {
        let rows = self.run(statements).await?.rows;
        let strange = |_| Failure::outage("the store's tables are not as Weir made them");
        rows.into_iter().map(|row| T::from_row(&row).map_err(strange)).collect()
    }

    /// Closes idle connections, which count against the server's connection limit.
    pub fn close_unused(&self) {
        self.idle.lock().retain(|idle| idle.since.elapsed() < KEPT_FOR);
    }

    fn dialect(&self) -> Dialect {
        match self.backend {
            Backend::Postgres { .. } => Dialect::Postgres,
            Backend::Sqlite(_) => Dialect::Sqlite,
        }
    }

    async fn run(&self, statements: Vec<Sql>) -> Result<Answer, Failure> {
        let uri = self.uri()?;
        // Only a connection whose work has succeeded goes back, so none is left in a transaction.
        let work = Box::pin(async {
            let _turn = self.turns.acquire().await;
            let mut connection = self.connection(&uri).await?;
            let answer = perform(&mut connection, self.dialect(), statements).await?;
            self.idle.lock().push(Idle { connection, uri: uri.clone(), since: Instant::now() });
            Ok(answer)
        });
        let (failure, cause): (fn(String) -> Failure, _) = match timeout(DEADLINE, work).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) if is_about_data(&error) => (Failure::ordinary, self.cause(&error)),
            Ok(Err(error)) => (Failure::outage, self.cause(&error)),
            Err(_) => (Failure::outage, format!("no answer within {} s", DEADLINE.as_secs())),
        };
        self.idle.lock().clear();
        Err(failure(format!("{}: {cause}", self.name(&uri))))
    }

    fn uri(&self) -> Result<String, Failure> {
        match &self.backend {
            Backend::Sqlite(path) => Ok(format!("sqlite:{}?mode=rwc", in_uri(path))),
            Backend::Postgres { secret, secrets, state } => postgres_uri::from_secret(secret, secrets, state),
        }
    }

    async fn connection(&self, uri: &str) -> Result<AnyConnection, Error> {
        loop {
            let Some(mut idle) = self.idle.lock().pop() else { break };
            if idle.uri == uri && (idle.since.elapsed() < TRUSTED_FOR || idle.connection.ping().await.is_ok()) {
                return Ok(idle.connection);
            }
        }
        sqlx::any::install_default_drivers();
        let uri = match &self.backend {
            Backend::Sqlite(path) => create_private(path).map(|()| uri.to_owned())?,
            Backend::Postgres { secrets, .. } => postgres_uri::routed(uri, secrets).await?,
        };
        let mut connection = uri.parse::<AnyConnectOptions>()?.disable_statement_logging().connect().await?;
        match self.dialect() {
            Dialect::Postgres => migrate::run(&mut connection, POSTGRES_SESSION.to_owned()).await?,
            Dialect::Sqlite => use_write_ahead_log(&mut connection).await?,
        }
        migrate::migrate(&mut connection, self.dialect()).await?;
        Ok(connection)
    }

    fn name(&self, uri: &str) -> String {
        match &self.backend {
            Backend::Sqlite(path) => format!("the store in {}", path.display()),
            Backend::Postgres { secret, .. } => {
                // With a slash in its password, a URI's "host" is the user and its "port" the password's start.
                let url = Url::parse(uri).ok().filter(|url| !url[url::Position::BeforePath..].contains('@'));
                match url.as_ref().and_then(|url| Some((url.host_str()?, url.port().unwrap_or(5432)))) {
                    Some((host, port)) => format!("the store at {host}:{port} (Secret {secret})"),
                    None => format!("the store of Secret {secret}"),
                }
            }
        }
    }

    /// PostgreSQL's error messages quote users and values, so they are never passed on.
    fn cause(&self, error: &Error) -> String {
        let words = match error {
            Error::Database(error) if self.dialect() == Dialect::Sqlite => error.message(),
            Error::Database(error) => match &*error.code().unwrap_or_default() {
                "28000" | "28P01" => "the login is refused",
                "3D000" => "the database does not exist",
                "3F000" | "42501" => "the user may not create or use Weir's tables; grant it CREATE on a schema",
                "25006" => "the database is read-only",
                "53100" => "the disk is full",
                "53300" => "the server has too many connections",
                "57014" => "the server took too long",
                "57P01" | "57P02" | "57P03" => "the server is stopping or starting",
                code => return format!("the server answered with SQLSTATE {code}"),
            },
            Error::Io(error) => return net::describe(error),
            Error::Tls(_) => "TLS failed; check sslmode and the server's certificate",
            Error::Configuration(_) => "the URI is not valid; percent-encode special characters in the password",
            _ => "its answer cannot be understood",
        };
        words.to_owned()
    }
}

/// A value that the database cannot hold (SQLSTATE classes 22 and 54) fails one message, and is no outage.
fn is_about_data(error: &Error) -> bool {
    let code = error.as_database_error().and_then(|error| error.code()).unwrap_or_default();
    code.len() == 5 && matches!(&code[..2], "22" | "54")
}

/// The file holds messages, so only its owner may read it. One that exists is not opened: closing it again would
/// drop this process's locks on it.
fn create_private(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    match File::options().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Lets other processes read while one writes. SQLite does not wait for the lock that this takes.
async fn use_write_ahead_log(connection: &mut AnyConnection) -> Result<(), Error> {
    const BUSY: &str = "5";
    let mut backoff = Backoff::default();
    loop {
        match migrate::run(connection, "pragma journal_mode = wal".to_owned()).await {
            Err(Error::Database(error)) if error.code().as_deref() == Some(BUSY) => backoff.wait().await,
            result => return result,
        }
    }
}

async fn perform(connection: &mut AnyConnection, dialect: Dialect, statements: Vec<Sql>) -> Result<Answer, Error> {
    let (several, mut answer) = (statements.len() > 1, Answer::default());
    if several {
        migrate::run(connection, dialect.translate("{begin}")).await?;
    }
    for Sql { text, arguments } in statements {
        let mut results = connection.fetch_many(sqlx::query_with(AssertSqlSafe(dialect.translate(&text)), arguments));
        while let Some(result) = results.try_next().await? {
            match result {
                Either::Left(done) => answer.changed += done.rows_affected(),
                Either::Right(row) => answer.rows.push(row),
            }
        }
    }
    if several {
        migrate::run(connection, "commit".to_owned()).await?;
    }
    Ok(answer)
}
