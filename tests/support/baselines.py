"""A baseline, the profile that it pins, and the preflight request that matches it."""

from hashlib import sha256
from uuid import uuid4

from sealbook.domain.hue.preflight import COMPONENTS, manifest_digest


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
