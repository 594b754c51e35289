"""A baseline, the profile that it pins, and the preflight request that matches it."""

from hashlib import sha256
from uuid import uuid4

from sealbook.domain.hue.preflight import COMPONENTS, manifest_digest

from .hue_worlds import WorldRun, new_key, publish_world
from .worlds import ok


def tag(text):
    return f"sha256:{sha256(text.encode()).hexdigest()}"


def _surface(key):
    is_mcp = key.endswith("/mcp")
    return {
        "surfaceRegistrationId": f"registered {key}",
        "surfaceKey": key,
        "protocolVersion": "1",
        "contractDigest": tag(f"contract {key}"),
        "runtimeRegistrationDigest": tag(f"runtime {key}"),
        "catalogDigest": tag(key) if is_mcp else None,
        "helperConfigurationDigest": None if is_mcp else tag(key),
    }


def _manifest(**evidence):
    def entries(key):
        return [{"providerInstanceKey": "chat", "surfaceKey": key, "digest": tag(key), **evidence}]

    return {
        "schemaVersion": 2,
        "components": {name: {"digest": tag(name), **evidence} for name in COMPONENTS},
        "catalogs": entries("slack/mcp"),
        "helperConfigurations": entries("slack/web-api"),
    }


def provider_profile(profile_id):
    surfaces = [_surface("slack/mcp"), _surface("slack/web-api")]
    contracts = [{key: s[key] for key in ("surfaceKey", "contractDigest")} for s in surfaces]
    digests = {name: tag(name) for name in ("profileDigest", "buildDigest", "coverageDigest")}
    profile = {"profileId": profile_id, **digests, "contractDigests": contracts}
    return {"providerId": "slack", "profile": profile, "surfaces": surfaces}


def baseline(profile_id):
    expected = _manifest(minimumEvidence="observed")
    expected["components"]["prompt"]["minimumEvidence"] = "declared"
    provider = provider_profile(profile_id) | {
        "providerInstanceKey": "chat",
        "syntheticPrincipalId": str(uuid4()),
        "scopes": ["read", "write"],
        "workflowDigest": tag("workflow"),
    }
    return {
        "schemaVersion": 2,
        "expectedAgentManifestId": str(uuid4()),
        "expectedAgentManifestDigest": manifest_digest(expected),
        "expectedAgentManifest": expected,
        "dependencyManifest": {"schemaVersion": 2, "providers": [provider]},
    }


def matching_request(run_id):
    actual = _manifest(evidence="observed")
    actual["components"]["prompt"]["evidence"] = "declared"
    surface_keys = ["slack/mcp", "slack/web-api"]
    return {
        "schemaVersion": 2,
        "idempotencyKey": str(uuid4()),
        "environmentRunId": run_id,
        "expectedAgentManifestDigest": manifest_digest(actual),
        "actualManifest": actual,
        "requestedProviders": [{"providerInstanceKey": "chat", "surfaceKeys": surface_keys}],
    }


def hue(server, path, **body):
    return server.operator.post(f"/api/v1/{path}", json=body)


class Lab:
    """A world, a frozen case and a scorer, from which experiments are made."""

    def __init__(self, server):
        self.server, self.world = server, publish_world(server)
        version = ok(hue(server, "datasets", name="Cases", slug=new_key()))["versions"][0]
        path, self.dataset = f"dataset-versions/{version['id']}", version["id"]
        case = {"externalKey": "one", "inputs": {}, "expectedRevision": version["revision"]}
        self.case = ok(hue(server, f"{path}/cases", **case))["item"]["id"]
        ok(hue(server, f"{path}/freeze", expectedRevision=version["revision"] + 1))
        scorer = ok(hue(server, "scorers", name="Exact", slug=new_key()))["id"]
        exact = {"kind": "builtin", "entry": "hue.exact_match.v1", "config": {}}
        self.scorer = ok(hue(server, f"scorers/{scorer}/versions", definition=exact))["id"]


class Attempt:
    def __init__(self, lab, *, registered=True, config=None):
        server = self.server = lab.server
        self.profile = provider_profile(new_key())
        self.baseline = baseline(self.profile["profile"]["profileId"])
        if registered:
            self.register()
        experiment = {
            "name": "Pinned",
            "datasetVersionId": lab.dataset,
            "scorerVersionIds": [lab.scorer],
            "config": {"attemptBaselineV2": self.baseline} if config is None else config,
        }
        made = ok(hue(server, "experiments", idempotencyKey=new_key(), **experiment))
        start = f"experiments/{made['id']}/items/{lab.case}/start"
        self.execution = ok(hue(server, start, idempotencyKey=new_key()))["id"]
        self.run = WorldRun(server, lab.world, executionId=self.execution)
        self.request = matching_request(self.run.id)
        self.actual = self.request["actualManifest"]

    def register(self):
        ok(hue(self.server, "provider-profiles", **self.profile), 201)

    def prepare(self, **changes):
        path = f"experiment-executions/{self.execution}/prepare-attempt"
        return hue(self.server, path, **self.request | changes)

    def codes(self):
        return [finding["code"] for finding in ok(self.prepare())["preflightReport"]["findings"]]
