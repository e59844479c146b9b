"""Who signs requests to S3, for which region and time, and that no secret is ever shown.
Every secret in these tests starts with "sesame"."""

import json

import pytest

from harness import environment, models, s3
from harness.credentials import Identity
from harness.s3_chain import AGENT, NO_KEYS, ROLE, WAYS, WEB, Way, keys
from harness.server import run
from scripts.peers.triton import LOOPBACK

EXPLICIT = "--model-control-mode=explicit"


@pytest.fixture
def store(tmp_path):
    with s3.Store(tmp_path) as started:
        started.put(models.copier())
        yield started


def check(store, variables=None, url=None):
    """Returns what `whelk check` says, or None if all is well."""
    merged = environment.variables() | store.variables | (variables or {})
    given = {name: str(value) for name, value in merged.items() if value is not None}
    result = run("whelk", "check", url or store.url, env=given)
    assert "sesame" not in result.stdout + result.stderr
    return result.stdout + result.stderr if result.returncode else None


def signer(store):
    return store.requests[-1].key_id, store.requests[-1].region


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_the_chain(store, way):
    assert check(store, way.set_up(store)) is None
    assert signer(store) == (way.key_id, way.region)
    assert store.count("sts") + store.count("agent") == way.key_id.count("-by-")


def test_tritons_file_by_the_longest_start(store):
    def entry(name):
        return {"key_id": name, "secret_key": s3.secret_of(name), "region": f"{name}-1"}

    path = store.home / "cloud.json"
    variables = {"TRITON_CLOUD_CREDENTIAL_PATH": path}
    entries = {"": entry("any"), "s3://bucket/mod": entry("near"), "s3://bucket": entry("far")}
    path.write_text(json.dumps({"s3": entries | {"s3://bucket/models/more": entry("beyond")}}))
    assert check(store, variables) is None
    assert signer(store) == ("near", "near-1")

    (store.home / "credentials").write_text(keys("named", "named"))
    path.write_text(json.dumps({"s3": {"": {"key_id": "", "profile": "named"}}}))
    assert check(store, variables) is None
    assert signer(store) == ("named", "us-east-1")

    path.write_text(json.dumps({"s3": {"s3://other": entry("other")}}))
    assert "Cannot match credential" in check(store, variables)
    path.write_text('{"s3": {"": {"secret_key": sesame}}}')
    assert "is not JSON: see line 1" in check(store, variables)


def test_a_public_bucket_needs_none(store):
    store.is_public = True
    assert check(store, NO_KEYS) is None
    assert signer(store) == (None, None)


MISTAKES = {
    "No credentials were found": Way("", NO_KEYS),
    "SignatureDoesNotMatch: No. Check account credentials: these are from AWS_ACCESS_KEY_ID": Way(
        "", {"AWS_SECRET_ACCESS_KEY": "sesame-wrong", "AWS_SESSION_TOKEN": "sesame-token"}
    ),
    "lack their secret key": Way("", {"AWS_SECRET_ACCESS_KEY": None}),
    "hold a control character": Way("", {"AWS_SESSION_TOKEN": "sesame\r\nx-more: header"}),
    "the profile 'typo' is neither": Way("", {"AWS_PROFILE": "typo"}),
    "uses credential_process": Way("", NO_KEYS, config="[default]\ncredential_process = false"),
    "leads in a circle": Way(
        "", NO_KEYS, config=f"[default]\nrole_arn = {ROLE}a\nsource_profile = default"
    ),
    "set AWS_ROLE_ARN": Way("", NO_KEYS | WEB | {"AWS_ROLE_ARN": None}),
    "/absent": Way("", NO_KEYS | WEB | {"AWS_WEB_IDENTITY_TOKEN_FILE": "{home}/absent"}),
    "expected a region": Way("", {"AWS_DEFAULT_REGION": "a/b"}),
    "AWS_MAX_ATTEMPTS: expected 1 to": Way("", {"AWS_MAX_ATTEMPTS": "0"}),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(store, message):
    assert message in check(store, MISTAKES[message].set_up(store))


@pytest.mark.parametrize("password", ["sesame", "sesame/with/slashes"])
def test_a_password_in_a_url_is_refused_unseen(serve, store, password):
    url = f"s3://http://{LOOPBACK}:{password}@{store.address}/bucket"
    assert "no user, password" in check(store, url=url)
    assert "sesame" not in serve.failing(flags=[url], variables=store.variables).log
    assert not store.requests


def test_a_proxys_password_is_not_shown(store):
    proxy = {"http_proxy": f"http://{LOOPBACK}:sesame/@{store.address}", "no_proxy": None}
    assert "proxy" in check(store, proxy | {"NO_PROXY": None})


def test_a_refusal_that_quotes_the_token_is_cut(store):
    body = b"<Error><Code>InvalidIdentityToken</Code><Message>sesame+first?</Message></Error>"
    store.meddle = lambda *_: s3.Answer(400, body)
    said = check(store, Way("", NO_KEYS | WEB).set_up(store))
    assert f"cannot assume the role '{ROLE}web'" in said
    assert "HTTP 400 InvalidIdentityToken" in said


def test_a_token_that_sts_could_not_verify_is_tried_again(store):
    refusals = [s3.refusal(400, "InvalidIdentityToken")]
    store.meddle = lambda *_: refusals.pop() if refusals else None
    assert check(store, Way("", NO_KEYS | WEB).set_up(store)) is None


@pytest.mark.parametrize(("variables", "name"), [(WEB, "web"), (AGENT, "pod")])
def test_temporary_credentials_are_renewed(serve, store, variables, name):
    way = Way("", NO_KEYS | variables)
    server = serve(
        flags=[f"--model-store={store.url}", EXPLICIT, "--log-verbose=1"],
        variables=way.set_up(store),
    )

    def load_with(token):
        (store.home / "token").write_text(f"sesame+{token}\n")
        assert server.post("/v2/repository/models/copier/load").status == 200
        return signer(store)[0]

    assert load_with("unused") == f"{name}-by-first"
    store.expired.add(f"{name}-by-first")  # sooner than it was said
    store.lifetime_s = 0
    assert load_with("second") == f"{name}-by-second"
    store.lifetime_s = 3600  # the second ones have run out by their own date, unrefused
    assert load_with("third") == f"{name}-by-third"
    assert "sesame" not in server.log


def test_expired_variables_are_explained(store):
    store.expired.add(s3.KEY_ID)
    assert "ExpiredToken: No. Check account credentials: these are from AWS_" in check(store)
    assert len(store.requests) <= 4


def test_another_region_and_a_wrong_clock_are_learnt_once(serve, store):
    store.region = "ap-south-1"
    store.clock_lead_s = -7200
    server = serve(flags=[f"--model-store={store.url}"], variables=store.variables)
    assert server.get("/v2/models/copier/ready").status == 200
    assert server.log.count("the bucket is in the region ap-south-1, not us-east-1") == 1
    assert server.log.count("ahead of the store's") == 1


def test_a_wrong_clock_is_learnt_from_sts_too(store):
    store.clock_lead_s = 7200
    assert check(store, WAYS["a chain of roles"].set_up(store)) is None
    assert store.count("sts") == 3


def test_no_other_redirect_is_followed(store):
    store.meddle = lambda *_: s3.Answer(307, headers={"Location": f"{store.endpoint}/bucket/there"})
    assert "HTTP 307. A redirect is followed only to another region" in check(store)
    assert store.count("get") == 0


def test_https(tmp_path):
    authority = Identity.make(tmp_path, "authority")
    identity = Identity.make(tmp_path, "store", authority, "IP:127.0.0.1")
    with s3.Store(tmp_path, identity) as store:
        store.put(models.copier())
        url = f"s3://{store.endpoint}/bucket/models"
        assert "AWS_CA_BUNDLE names a file" in check(store, url=url)
        assert not store.requests
        assert check(store, {"AWS_CA_BUNDLE": authority.cert}, url) is None


def test_without_libcurl(store):
    assert "apt install libcurl4" in check(store, {"WHELK_CURL_LIBRARY": store.home / "absent.so"})
