"""Ways to give credentials, each with the key and the region that must then sign. botocore agrees
with them all, as test_s3_live.py shows. {home} and {endpoint} are filled in.
"""

from dataclasses import dataclass, field

from .s3 import secret_of

NO_KEYS = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
ROLE = "arn:aws:iam::123456789012:role/"
WEB = {"AWS_WEB_IDENTITY_TOKEN_FILE": "{home}/token", "AWS_ROLE_ARN": f"{ROLE}web"}
AGENT = {
    "AWS_CONTAINER_CREDENTIALS_FULL_URI": "{endpoint}/agent",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": "{home}/token",
}


def keys(section, key_id):
    secret = secret_of(key_id)
    return f"[{section}]\naws_access_key_id = {key_id}\nAWS_Secret_Access_Key={secret}\n"


@dataclass
class Way:
    key_id: str
    variables: dict = field(default_factory=dict)
    credentials: str = ""
    config: str = ""
    region: str = "us-east-1"

    def set_up(self, store):
        """Returns the variables."""
        (store.home / "credentials").write_text(self.credentials)
        (store.home / "config").write_text(self.config.format(home=store.home))
        (store.home / "token").write_text("sesame+first")
        store.tokens["brief"] = "sesame-token"
        return store.variables | {
            name: value and value.format(home=store.home, endpoint=store.endpoint)
            for name, value in self.variables.items()
        }


WAYS = {
    "variables before all else": Way(
        "tester",
        WEB | AGENT | {"AWS_PROFILE": "a", "AWS_DEFAULT_REGION": "eu-west-1"},
        keys("a", "other"),
        "[profile a]\nregion = us-west-2\n",
        "eu-west-1",
    ),
    "a session token": Way(
        "brief",
        {
            "AWS_ACCESS_KEY_ID": "brief",
            "AWS_SECRET_ACCESS_KEY": secret_of("brief"),
            "AWS_SESSION_TOKEN": "sesame-token",
        },
    ),
    "the credentials file before the config and the agent": Way(
        "filed",
        NO_KEYS | AGENT,
        "# note\r\n" + keys("default", "filed").replace("\n", "\r\n"),
        keys("default", "other") + "s3 =\n  region = nested\nregion: eu-north-1\n",
        "eu-north-1",
    ),
    "a profile in the config": Way(
        "configured",
        NO_KEYS | {"AWS_PROFILE": "a b"},
        keys("default", "other"),
        keys('profile "a b"', "configured"),
    ),
    "a web identity before the files": Way("web-by-first", NO_KEYS | WEB, keys("default", "other")),
    "a web identity in a profile": Way(
        "own-by-first",
        NO_KEYS,
        config=f"[default]\nrole_arn = {ROLE}own\nweb_identity_token_file = {{home}}/token\n",
    ),
    "a chain of roles": Way(
        "outer-by-inner-by-base",
        NO_KEYS,
        keys("base", "base"),
        f"[default]\nrole_arn = {ROLE}outer\nsource_profile = inner\nexternal_id = a+b\n"
        "region = us-east-1\n"
        f"[profile inner]\nrole_arn = {ROLE}inner\nsource_profile = base\n",
    ),
    "a pod's agent": Way("pod-by-first", NO_KEYS | AGENT),
}
