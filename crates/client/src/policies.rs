//! Administering policies and bans.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use redis::{Cmd, Value};
use redis_rl_core::{Policy, PolicyMode, Span};

use crate::link::{Link, Resend, read};
use crate::{Client, Error};

pub(crate) fn read_policy(reply: Value) -> Result<Policy, Error> {
    let fields: HashMap<String, Value> = read(reply)?;
    let field = |name| read::<String>(fields.get(name).cloned().unwrap_or(Value::Nil));
    let mut policy: Policy = field("rules")?.parse()?;
    policy.mode = PolicyMode::from_name(field("mode")?.as_bytes()).ok_or_else(Error::unreadable)?;
    Ok(policy)
}

fn command(subcommand: &str, name: &str) -> Cmd {
    redis::cmd("RL.POLICY").arg(subcommand).arg(name).take()
}

/// The server's policies; see [`Client::policies`].
///
/// In Cluster a change goes to every primary, also one that has no slots yet. If one cannot be
/// reached, the others are changed and the call fails; it is safe to repeat.
#[derive(Clone, Copy)]
pub struct Policies<'a>(&'a Link);

impl Client {
    /// Policy administration, which needs `@admin` rights.
    ///
    /// ```no_run
    /// # use redis_rl_client::{Client, Error, PolicyMode};
    /// # async fn example(client: Client) -> Result<(), Error> {
    /// let policies = client.policies();
    /// policies.set("login", &"SLIDE 5 15m PENALTY 30m".parse()?).await?;
    /// policies.set_mode("login", PolicyMode::Shadow).await?;
    /// # Ok(()) }
    /// ```
    pub fn policies(&self) -> Policies<'_> {
        Policies(self.link())
    }
}

impl Policies<'_> {
    /// Creates a policy or replaces its rules. Its mode stays as it is on the server.
    pub async fn set(self, name: &str, policy: &Policy) -> Result<(), Error> {
        let cmd = command("SET", name).arg(policy.to_string()).take();
        self.0.send_all(&cmd).await.map(drop)
    }

    /// Switches a policy for every caller.
    pub async fn set_mode(self, name: &str, mode: PolicyMode) -> Result<(), Error> {
        let cmd = command("MODE", name).arg(mode.name()).take();
        self.0.send_all(&cmd).await.map(drop)
    }

    /// Whether there was a policy to delete.
    pub async fn delete(self, name: &str) -> Result<bool, Error> {
        let replies = self.0.send_all(&command("DEL", name)).await?;
        Ok(replies.contains(&Value::Int(1)))
    }

    /// A policy's rules and mode. It fails if a primary lacks it, or if they differ about it.
    pub async fn get(self, name: &str) -> Result<Policy, Error> {
        let mut replies = self.0.send_all(&command("GET", name)).await?;
        replies.dedup();
        match <[Value; 1]>::try_from(replies) {
            Ok([reply]) => read_policy(reply),
            Err(_) => Err(Error::Server(
                "the primaries differ about the policy; set its rules and mode again".into(),
            )),
        }
    }

    /// The names that any primary has, sorted.
    pub async fn list(self) -> Result<Vec<String>, Error> {
        let mut names = BTreeSet::new();
        for reply in self.0.send_all(redis::cmd("RL.POLICY").arg("LIST")).await? {
            let listed: Vec<Vec<u8>> = read(reply)?;
            names.extend(
                listed
                    .iter()
                    .map(|name| String::from_utf8_lossy(name).into_owned()),
            );
        }
        Ok(names.into_iter().collect())
    }

    /// Bans `key` under the policy `name`. A `length` of zero lifts a ban.
    pub async fn ban(
        self,
        name: &str,
        key: &(impl AsRef<[u8]> + ?Sized),
        length: Duration,
    ) -> Result<(), Error> {
        let (key, length) = (key.as_ref(), Span::from(length).to_string());
        let cmd = redis::cmd("RL.BAN").arg(key).arg(name).arg(length).take();
        self.0
            .send(key, &cmd, Resend::Never, self.0.patient_deadline())
            .await?;
        Ok(())
    }
}
