//! Every route of the JSON API: what it takes, what it answers, and the role that it needs.

use flakeline_core::access::Role::{Admin, Operate, Read, Upload};
use flakeline_core::api::*;
use flakeline_core::browser::{GreenRun, GreenSnapshot, SnapshotQuery};
use flakeline_core::bundle::Bundle;
use flakeline_core::gate::Verdict;
use flakeline_core::job_run::JobRun;
use flakeline_core::proposal::{Acceptance, Proposal, ProposalQuery, Review, Submission};
use flakeline_core::triage::Incident;
use flakeline_core::{Text, rename, upload};
use flakeline_store::Token;

use crate::openapi::{Api, Lines, Route};
use crate::repair::BundleQuery;
use crate::tokens::{CreatedToken, Identity, NewToken};
use crate::{catalogue, export, feedback, gate, incidents, proposals, repair, tokens};

#[rustfmt::skip]
pub fn all() -> Api {
    let mut api = Api::default();
    // The collector's router serves this one.
    api.describe::<upload::Upload, Receipt>("post", Route("/v1/uploads", &[Upload], "Keep a job's results"));
    api.post::<Wait, (), _>(Route("/v1/wait", &[Upload], "Wait until uploads are scored"), gate::wait);
    api.post::<GateBody, Verdict, _>(Route("/v1/gate", &[Upload], "Judge a run's failures"), gate::ask);

    api.get::<(), Vec<Text>, _>(Route("/v1/repos", &[Read], "List repositories"), catalogue::repos);
    api.get::<TrendQuery, Vec<Day>, _>(Route("/v1/trend", &[Read], "Count a repository's days"), catalogue::trend);
    api.get::<TestQuery, Vec<TestSummary>, _>(Route("/v1/tests", &[Read], "List tests"), catalogue::list);
    api.get::<(), Explanation, _>(Route("/v1/tests/{id}", &[Read], "Explain a test"), catalogue::show);
    api.get::<BundleQuery, Bundle, _>(Route("/v1/tests/{id}/bundle", &[Read], "Gather a test's evidence"), repair::bundle);
    api.get::<(), JobRun, _>(Route("/v1/runs/{id}", &[Read], "Show a job run"), catalogue::show_run);
    api.get::<ExportQuery, Lines, _>(Route("/v1/export", &[Read], "Stream a history file"), export::history);

    api.post::<Decision, TestSummary, _>(Route("/v1/tests/{id}/quarantine", &[Operate], "Decide on a lease"), catalogue::decide);
    api.post::<rename::Request, rename::Progress, _>(Route("/v1/renames", &[Operate], "Carry tests across a move"), catalogue::rename);
    api.post::<Feedback, PastTriage, _>(Route("/v1/tests/{id}/feedback", &[Operate], "Give feedback on a verdict"), feedback::give);
    api.get::<RepoQuery, FeedbackReport, _>(Route("/v1/feedback", &[Read], "Sum up feedback"), feedback::report);
    api.get::<RepoQuery, Vec<Incident>, _>(Route("/v1/incidents", &[Read], "List incidents"), incidents::list);
    api.post::<NewIncident, Incident, _>(Route("/v1/incidents", &[Operate], "Declare an incident"), incidents::declare);
    api.post::<IncidentEnd, Incident, _>(Route("/v1/incidents/{id}/end", &[Operate], "End an incident"), incidents::end);

    api.post::<GreenRun, (), _>(Route("/v1/snapshots", &[Upload], "Keep the snapshots of passes"), repair::keep_snapshots);
    api.post::<SnapshotQuery, Vec<GreenSnapshot>, _>(Route("/v1/snapshots/find", &[Upload, Read], "Find kept snapshots"), repair::find_snapshots);
    api.post::<Submission, Proposal, _>(Route("/v1/proposals", &[Upload, Read], "Submit a proposal"), proposals::submit);
    api.get::<ProposalQuery, Vec<Proposal>, _>(Route("/v1/proposals", &[Read], "List proposals"), proposals::list);
    api.get::<RepoQuery, Vec<Acceptance>, _>(Route("/v1/proposals/acceptance", &[Read], "Sum up reviews"), proposals::acceptance);
    api.get::<(), Proposal, _>(Route("/v1/proposals/{id}", &[Read], "Show a proposal"), proposals::show);
    api.post::<Review, Proposal, _>(Route("/v1/proposals/{id}/review", &[Operate], "Accept or decline a proposal"), proposals::review);

    api.get::<(), Identity, _>(Route("/v1/whoami", &[Upload, Read], "Describe the caller"), tokens::whoami);
    api.get::<(), Vec<Token>, _>(Route("/v1/tokens", &[Admin], "List tokens"), tokens::list);
    api.post::<NewToken, CreatedToken, _>(Route("/v1/tokens", &[Admin], "Create a token"), tokens::create);
    api.post::<(), Token, _>(Route("/v1/tokens/{name}/revoke", &[Admin], "Revoke a token"), tokens::revoke);
    api
}
