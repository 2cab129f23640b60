//! An endpoint's [`Login`], read from its Secrets or fetched from its token issuer each time that it is needed.

use weir_engine::{
    failure::Failure,
    spec::{Endpoint, Login},
};

use super::Tokens;
use crate::Secrets;

pub struct Credentials {
    login: Login,
    tokens: Option<Tokens>,
    secrets: Secrets,
}

/// What to present to a server now.
pub enum Credential {
    Anonymous,
    Password { username: String, password: String },
    Token(String),
}

impl Credentials {
    /// A token issuer is reached with the endpoint's CA and proxy.
    pub fn new(Endpoint { login, tls, proxy, .. }: &Endpoint, secrets: &Secrets) -> Self {
        let tokens = match login {
            Login::SamlBearer(grant) => Some(Tokens::for_assertions(grant, tls.as_ref(), proxy.as_ref(), secrets)),
            _ => login.oauth2().map(|client| Tokens::new(client, tls.as_ref(), proxy.as_ref(), secrets)),
        };
        Self { login: login.clone(), tokens, secrets: secrets.clone() }
    }

    /// Every failure is an outage.
    pub async fn get(&self) -> Result<Credential, Failure> {
        if let Some(tokens) = &self.tokens {
            return Ok(Credential::Token(Box::pin(tokens.get()).await?.value));
        }
        Ok(match &self.login {
            Login::Password { secret_name } => {
                let (username, password) = self.secrets.username_and_password(secret_name)?;
                Credential::Password { username, password }
            }
            Login::Bearer { secret_name } => Credential::Token(self.secrets.text(secret_name, "token")?),
            Login::ApiKey(key) => Credential::Token(self.secrets.text(&key.secret_name, "apiKey")?),
            Login::Anonymous | Login::OAuth2 { .. } | Login::SamlBearer(_) => Credential::Anonymous,
        })
    }

    /// For protocols that send a user's name beside a token.
    pub fn username(&self) -> Result<Option<String>, Failure> {
        self.login.user_secret_name().map(|name| self.secrets.text(name, "username")).transpose()
    }

    /// Of an OAuth2 login.
    pub fn tokens(&self) -> Option<&Tokens> {
        self.tokens.as_ref()
    }

    /// The server refused this token, or whichever is current, so the next login fetches another.
    pub fn forget_token(&self, refused: Option<&str>) {
        self.tokens.iter().for_each(|tokens| tokens.forget(refused));
    }
}
