//! The monorepo's tests, and which of them are flaky.

use fastrand::Rng;
use flakeline_core::Text;
use flakeline_core::time::Time;
use flakeline_core::upload::{Attempt, AttemptOutcome, TestResult};
use smol_str::format_smolstr;

use crate::Plan;

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Java,
    Playwright,
    Python,
    Go,
    Jest,
    Rust,
    DotNet,
}

/// Name, language, and weight in the number of tests.
const JOBS: [(&str, Language, usize); 7] = [
    ("unit-jvm", Language::Java, 6),
    ("e2e", Language::Playwright, 2),
    ("unit-python", Language::Python, 4),
    ("unit-go", Language::Go, 3),
    ("unit-web", Language::Jest, 3),
    ("unit-rust", Language::Rust, 1),
    ("unit-dotnet", Language::DotNet, 1),
];

#[rustfmt::skip]
const AREAS: [(&str, &str); 11] = [
    ("checkout", "@acme/payments"), ("billing", "@acme/payments"), ("cart", "@acme/storefront"),
    ("catalog", "@acme/storefront"), ("search", "@acme/discovery"), ("shipping", "@acme/logistics"),
    ("inventory", "@acme/logistics"), ("accounts", "@acme/identity"), ("messaging", "@acme/platform"),
    ("reporting", "@acme/data"), ("promotions", "@acme/growth"),
];
#[rustfmt::skip]
const NOUNS: [&str; 13] = [
    "order", "invoice", "session", "price", "address", "coupon", "refund", "webhook", "ledger", "token", "quote",
    "export", "schedule",
];
const ROLES: [&str; 7] = ["service", "store", "client", "handler", "cache", "worker", "validator"];
const VERBS: [&str; 9] =
    ["creates", "updates", "rejects", "retries", "lists", "cancels", "merges", "expires", "restores"];
#[rustfmt::skip]
const CONDITIONS: [&str; 8] = [
    "when empty", "after a timeout", "for a guest", "in another currency", "under load", "with a stale version",
    "on the last page", "without permission",
];

pub struct Job {
    pub name: &'static str,
    pub language: Language,
    /// Each with one attempt, which takes its usual time.
    pub results: Vec<TestResult>,
    pub tests: Vec<Test>,
}

pub struct Test {
    /// Counts the job's suites.
    pub suite: usize,
    pub area: &'static str,
    /// The class under test, and its file.
    pub subject: Text,
    pub source: Text,
    pub flake: Option<Flake>,
}

pub struct Flake {
    pub rate: f64,
    /// Its usual error. A quarter of flaky tests have a second one, a fifth of the time.
    pub way: usize,
    pub has_second_way: bool,
    /// Whatever made it fail often lasts for the rest of the job.
    pub lingers: bool,
    /// It fails on this runner alone, at the same overall rate.
    pub runner: Option<usize>,
    pub fixed_at: Option<Time>,
}

pub const RUNNERS: [&str; 4] = ["linux-1", "linux-2", "linux-3", "linux-4"];

pub fn build(plan: &Plan, random: &mut Rng) -> Vec<Job> {
    let kinds = &JOBS[..plan.jobs.clamp(1, JOBS.len())];
    let (mut tests_left, mut weight_left) = (plan.tests, kinds.iter().map(|kind| kind.2).sum::<usize>());
    let mut jobs = Vec::new();
    for &(name, language, weight) in kinds {
        let size = tests_left * weight / weight_left;
        (tests_left, weight_left) = (tests_left - size, weight_left - weight);
        let mut job = Job { name, language, results: Vec::new(), tests: Vec::new() };
        while job.results.len() < size {
            job.add_suite(size, random);
        }
        jobs.push(job);
    }
    jobs.retain(|job| !job.tests.is_empty());

    let mut tests: Vec<_> = jobs.iter_mut().flat_map(|job| &mut job.tests).collect();
    random.shuffle(&mut tests);
    for test in tests.into_iter().take((plan.tests as f64 * plan.flaky_share).round() as usize) {
        test.flake = Some(Flake::draw(plan, random));
    }
    jobs
}

impl Flake {
    fn draw(plan: &Plan, random: &mut Rng) -> Flake {
        let rate =
            random.choice(&plan.flake_rates).copied().unwrap_or_else(|| 0.005 * 60f64.powf(random.f64()));
        Flake {
            rate,
            way: random.usize(..1000),
            has_second_way: random.f64() < 0.25,
            lingers: random.f64() < 0.25,
            runner: (rate < 0.2 && random.f64() < 0.15).then(|| random.usize(..RUNNERS.len())),
            fixed_at: (random.f64() < plan.fixed_share)
                .then(|| plan.start + plan.span.mul_f64(0.2 + 0.6 * random.f64())),
        }
    }

    pub fn is_live(&self, at: Time) -> bool {
        self.fixed_at.is_none_or(|fixed_at| at < fixed_at)
    }
}

impl Job {
    fn add_suite(&mut self, job_size: usize, random: &mut Rng) {
        let number = self.tests.last().map_or(0, |test| test.suite + 1);
        // The three lists' lengths share no factor, so the names repeat only after their product.
        let ((area, owner), noun) = (AREAS[number % AREAS.len()], NOUNS[number % NOUNS.len()]);
        let role = ROLES[number % ROLES.len()];
        let stem = match number / (AREAS.len() * NOUNS.len() * ROLES.len()) {
            0 => format!("{noun} {role}"),
            round => format!("{noun} {role} v{}", round + 1),
        };
        let (suite, file, source) = self.language.places(area, &stem);
        let (subject, owner) = (Text::from(pascal(&stem)), Text::new_static(owner));
        let in_browser = self.language == Language::Playwright;
        let variants: &[_] = if in_browser { &[Some("chromium"), Some("webkit")] } else { &[None] };

        let first = random.usize(..VERBS.len() * CONDITIONS.len());
        for case in 0..random.usize(6..=24) {
            let (verb, condition) =
                (VERBS[(first + case) % VERBS.len()], CONDITIONS[(first + case) % CONDITIONS.len()]);
            let name = self.language.test_name(&format!("{verb} {noun} {condition}"));
            let usual_ms = (if in_browser { 1500.0 } else { 4.0 } * 20f64.powf(random.f64())) as u32;
            for variant in variants.iter().take(job_size - self.results.len()) {
                self.results.push(TestResult {
                    suite: suite.clone(),
                    name: name.clone(),
                    variant: variant.map(Text::new_static),
                    file: Some(file.clone()),
                    line: Some(20 + 14 * case as u32),
                    owner: Some(owner.clone()),
                    tags: if in_browser && case == 0 { vec!["smoke".into()] } else { Vec::new() },
                    cached: false,
                    attempts: [Attempt::bare(AttemptOutcome::Passed, usual_ms)].into(),
                });
                let (subject, source) = (subject.clone(), source.clone());
                self.tests.push(Test { suite: number, area, subject, source, flake: None });
            }
        }
    }
}

impl Language {
    /// The suite, the test's file and the file under test.
    fn places(self, area: &str, stem: &str) -> (Text, Text, Text) {
        let (class, snake, kebab) = (pascal(stem), stem.replace(' ', "_"), stem.replace(' ', "-"));
        let project = pascal(area);
        let (suite, file, source) = match self {
            Language::Java => (
                format!("com.acme.{area}.{class}Test"),
                format!("jvm/{area}/src/test/java/com/acme/{area}/{class}Test.java"),
                format!("jvm/{area}/src/main/java/com/acme/{area}/{class}.java"),
            ),
            Language::Playwright => (
                format!("{area}/{kebab}.spec.ts"),
                format!("e2e/{area}/{kebab}.spec.ts"),
                format!("web/{area}/pages/{kebab}.tsx"),
            ),
            Language::Python => (
                format!("tests.{area}.test_{snake}"),
                format!("python/tests/{area}/test_{snake}.py"),
                format!("python/acme/{area}/{snake}.py"),
            ),
            Language::Go => (
                format!("acme.example/shop/{area}/{snake}"),
                format!("go/{area}/{snake}/{snake}_test.go"),
                format!("go/{area}/{snake}/{snake}.go"),
            ),
            Language::Jest => (
                format!("{project} {class}"),
                format!("web/{area}/{kebab}.test.ts"),
                format!("web/{area}/{kebab}.ts"),
            ),
            Language::Rust => (
                format!("{area}::{snake}"),
                format!("rust/{area}/tests/{snake}.rs"),
                format!("rust/{area}/src/{snake}.rs"),
            ),
            Language::DotNet => (
                format!("Acme.{project}.{class}Tests"),
                format!("dotnet/{project}.Tests/{class}Tests.cs"),
                format!("dotnet/{project}/{class}.cs"),
            ),
        };
        (suite.into(), file.into(), source.into())
    }

    fn test_name(self, sentence: &str) -> Text {
        match self {
            Language::Java => format_smolstr!("{}{}", &sentence[..1], &pascal(sentence)[1..]),
            Language::Playwright | Language::Jest => sentence.into(),
            Language::Python => format_smolstr!("test_{}", sentence.replace(' ', "_")),
            Language::Go => format_smolstr!("Test{}", pascal(sentence)),
            Language::Rust => sentence.replace(' ', "_").into(),
            Language::DotNet => pascal(sentence).into(),
        }
    }
}

fn pascal(words: &str) -> String {
    words.split(' ').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}
