//! Sends a known history through seeded faults, and compares all that comes of it with a run that had none.

mod feed;
mod outcome;
pub mod proxy;

use std::time::Duration;

use nix::sys::signal::Signal;
use tokio::time::{sleep, timeout};

use self::feed::{Feed, Parcel};
use self::outcome::Outcome;
use self::proxy::{Moment, Mood, Proxy};
use crate::fakes::{Webhook, webhook};
use crate::kafka::{Kafka, add_partitions};
use crate::{Stack, shared, signal};

/// A consumer that is silent for so long loses its partitions.
pub const SHORT_SESSIONS: &str = "kafka.properties = { 'session.timeout.ms' = '2500' }\n";
const SCORERS: [&str; 4] = ["scorer", "scorer-2", "scorer-3", "scorer-4"];
/// How long a fault waits for the insert that it is meant for.
const AMBUSH: Duration = Duration::from_secs(8);

pub struct Trial {
    pub seed: u64,
    pub faults: usize,
    pub tests: usize,
    pub changes: usize,
    pub brokers: usize,
    /// Of ClickHouse's first outage. Later ones last seconds.
    pub long_outage: Duration,
}

#[derive(Debug)]
pub struct Summary {
    pub results: usize,
    pub transitions: usize,
    pub notifications: usize,
    /// Real failures that the gate judged, and blocked, amid the faults.
    pub blocked: usize,
    /// Faults that caught a worker at the very step that they were meant for.
    pub between_steps: usize,
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill(&'static str),
    /// The worker that makes this insert.
    KillAt(&'static str, &'static str, Moment),
    Scale,
    /// With its states on their way, until others have taken over.
    Freeze,
    Broker,
    Store(Mood),
    Rewind,
    AddPartitions,
}

const FAULTS: [Fault; 23] = [
    Fault::Kill("collector"),
    Fault::Kill("api"),
    Fault::Kill("scorer"),
    Fault::Kill("classifier"),
    Fault::Kill("notifier"),
    Fault::Kill("expiry"),
    Fault::KillAt("scorer", "results", Moment::Before),
    Fault::KillAt("scorer", "results", Moment::After),
    Fault::KillAt("scorer", "states", Moment::Before),
    Fault::KillAt("scorer", "states", Moment::After),
    Fault::KillAt("scorer", "watermarks", Moment::After),
    Fault::KillAt("classifier", "triage", Moment::After),
    Fault::KillAt("notifier", "outbox", Moment::Before),
    Fault::KillAt("notifier", "outbox", Moment::After),
    Fault::Scale,
    Fault::Freeze,
    Fault::Broker,
    Fault::Store(Mood::Down),
    Fault::Store(Mood::Slow),
    Fault::Store(Mood::Mute),
    Fault::Store(Mood::DiskFull),
    Fault::Rewind,
    Fault::AddPartitions,
];

struct Rig {
    stack: Stack,
    proxy: Proxy,
    hook: Webhook,
    scorers: usize,
    partitions: usize,
    outage: Duration,
    between_steps: usize,
}

impl Trial {
    /// Panics at any difference.
    pub async fn run(&self) -> Summary {
        let (parcels, mut kafka) =
            (feed::history(self.seed, self.tests, self.changes), Kafka::cluster(self.brokers).await);
        let reference = {
            let rig = Rig::new(&kafka, Duration::ZERO).await;
            let mut feed = Feed::new(&rig.stack);
            feed.send(&parcels, Duration::ZERO).await;
            feed.finish().await;
            Outcome::of(&rig.stack, &rig.hook).await
        };
        let results: usize = parcels.iter().map(|parcel| parcel.results).sum();
        assert!(
            reference.rows("counts")[0].starts_with(&format!("{results}\t")),
            "{results} were sent: {:?}",
            reference.rows("counts")
        );

        let mut rig = Rig::new(&kafka, self.long_outage).await;
        let blocked = self.disturb(&mut rig, &mut kafka, &parcels).await;
        Outcome::of(&rig.stack, &rig.hook).await.assert_same_as(&reference);
        let [transitions, notifications] =
            ["transitions", "notifications"].map(|name| reference.rows(name).len());
        Summary { results, transitions, notifications, blocked, between_steps: rig.between_steps }
    }

    /// Each fault meets its own share of the history. All kinds come before any comes again.
    async fn disturb(&self, rig: &mut Rig, kafka: &mut Kafka, parcels: &[Parcel]) -> usize {
        let (mut random, mut feed, mut deck) =
            (fastrand::Rng::with_seed(self.seed), Feed::new(&rig.stack), Vec::new());
        for turn in 0..self.faults {
            if deck.is_empty() {
                deck = FAULTS.to_vec();
                random.shuffle(&mut deck);
            }
            let share =
                &parcels[turn * parcels.len() / self.faults..(turn + 1) * parcels.len() / self.faults];
            let fault = deck.pop().expect("it was just filled");
            eprintln!("fault {} of {}: {fault:?}", turn + 1, self.faults);
            let pause = Duration::from_millis(1200) / share.len().max(1) as u32;
            tokio::join!(rig.suffer(fault, kafka, &mut random), feed.send(share, pause));
        }
        feed.finish().await
    }
}

impl Rig {
    async fn new(kafka: &Kafka, outage: Duration) -> Rig {
        let (proxy, hook) = (Proxy::start(&shared::database().await).await, Webhook::start());
        // The budget may overshoot by the leases in flight, which is a matter of timing.
        let config = format!(
            "{SHORT_SESSIONS}quarantine = {{ mode = 'auto', default_owner = '@acme/platform', max_share = 1.0 }}
            webhooks.all = {{ url = '{}', secret = '{}' }}",
            hook.url(),
            webhook::SECRET
        );
        let stack = Stack::cluster_on(&kafka.brokers(), &proxy.database, &config).await;
        Rig { stack, proxy, hook, scorers: 2, partitions: 16, outage, between_steps: 0 }
    }

    fn replicas(&self, service: &'static str) -> Vec<&'static str> {
        if service == "scorer" { SCORERS[..self.scorers].to_vec() } else { vec![service] }
    }

    async fn suffer(&mut self, fault: Fault, kafka: &mut Kafka, random: &mut fastrand::Rng) {
        let moment = Duration::from_millis(random.u64(..800));
        match fault {
            Fault::Kill(name) => {
                sleep(moment).await;
                self.stack.kill(name);
                self.stack.start(name).await;
            }
            Fault::KillAt(service, table, moment) => {
                let held = timeout(AMBUSH, self.proxy.catch(table, moment)).await;
                self.between_steps += usize::from(held.is_ok());
                self.replicas(service).into_iter().for_each(|name| self.stack.kill(name));
                // An insert that was caught before it arrived never does.
                std::mem::forget(held);
                for name in self.replicas(service) {
                    self.stack.start(name).await;
                }
            }
            Fault::Scale => self.scale_to(1 + (self.scorers + random.usize(..3)) % 4).await,
            Fault::Freeze => {
                self.scale_to(1).await;
                let held = timeout(AMBUSH, self.proxy.catch("states", Moment::Before)).await;
                self.between_steps += usize::from(held.is_ok());
                let frozen = self.stack.process("scorer").pid();
                signal(frozen, Signal::SIGSTOP);
                self.scale_to(2).await;
                sleep(Duration::from_secs(5)).await;
                drop(held);
                signal(frozen, Signal::SIGCONT);
            }
            Fault::Broker => {
                let node = random.usize(..kafka.brokers().len());
                sleep(moment).await;
                kafka.kill(node);
                sleep(Duration::from_secs(2)).await;
                kafka.restart(node).await;
            }
            Fault::Store(mood) => {
                let extra =
                    if mood == Mood::Down { std::mem::take(&mut self.outage) } else { Duration::ZERO };
                self.proxy.feel(mood);
                sleep(Duration::from_secs(1) + moment + extra).await;
                self.proxy.feel(Mood::Well);
            }
            Fault::Rewind => self.stack.rewind().await,
            Fault::AddPartitions => {
                self.partitions += 1;
                add_partitions(&kafka.brokers(), &self.stack.settings().kafka.topic_prefix, self.partitions)
                    .await;
            }
        }
    }

    async fn scale_to(&mut self, scorers: usize) {
        for name in SCORERS.iter().take(self.scorers).skip(scorers) {
            self.stack.stop(name).await;
        }
        for name in SCORERS.iter().take(scorers).skip(self.scorers) {
            self.stack.start(name).await;
        }
        self.scorers = scorers;
    }
}
