"""Helm, and a Kubernetes API server on loopback. It has no nodes or controllers, so no pod runs."""

import contextlib
import functools
import json
import secrets
import subprocess

import pytest

from scripts import libraries
from scripts.peers.triton import LOOPBACK, free_ports

from . import environment
from .credentials import Identity
from .waiting import PATIENCE_S, wait_until

CHART = environment.ROOT / "deploy" / "helm" / "whelk"
NAMESPACE = "serving"
PACKAGES = {
    "helm": ["kubernetes-helm=4.2"],
    "kubernetes": ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"],
    "prometheus": ["prometheus=2.34"],
}


@functools.cache
def programs(name):
    prefix = libraries.extra(name, *PACKAGES[name])
    if not prefix:
        pytest.skip(f"conda-forge did not give {name}")
    return prefix / "bin"


@contextlib.contextmanager
def daemon(folder, *command):
    """Runs a program that keeps nothing of value, with its log in `folder`."""
    with (folder / f"{command[0].name}.log").open("wb") as log:
        process = subprocess.Popen([*map(str, command)], stdout=log, stderr=log, env={})
    try:
        yield process
    finally:
        process.kill()
        process.wait()


class Cluster:
    """Its tools see no configuration but that in `folder`."""

    def __init__(self, folder):
        self._folder = folder
        self._variables = {"HOME": str(folder), "KUBECONFIG": str(folder / "kubeconfig")}

    def _run(self, command, text, check):
        done = subprocess.run(
            [*map(str, command)],
            input=text,
            env=self._variables,
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE_S,
            check=False,
        )
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done

    def kubectl(self, *words, text="", check=True):
        return self._run([programs("kubernetes") / "kubectl", *words], text, check)

    def helm(self, *words, values, check=True):
        command = [programs("helm") / "helm", *words, CHART, "--values=-"]
        return self._run(command, json.dumps(values), check)

    def dry_run(self, manifests, check=True):
        """An unknown field fails it, and so does a pod that is not `restricted`."""
        strict = ["--dry-run=server", "--validate=strict", "--warnings-as-errors"]
        return self.kubectl("create", *strict, "-ojson", "-f-", text=manifests, check=check)

    def objects(self, values):
        """The chart's objects as the API server would store them, by kind and name."""
        rest = self.dry_run(self.helm("template", "whelk", values=values).stdout).stdout
        found = {}
        while rest := rest.lstrip():
            item, end = json.JSONDecoder().raw_decode(rest)
            found[item["kind"], item["metadata"]["name"]], rest = item, rest[end:]
        return found

    def define(self, group, version, kind):
        """Adds a kind of another project's, with no schema: any fields pass."""
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        served = {"name": version, "served": True, "storage": True}
        name = f"{kind.lower()}s.{group}"
        definition = {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": name},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": f"{kind.lower()}s"},
                "versions": [served | {"schema": {"openAPIV3Schema": schema}}],
            },
        }
        self.kubectl("create", "-f-", text=json.dumps(definition))
        wait_until(lambda: self.kubectl("get", name, check=False).returncode == 0, name)


def _write_kubeconfig(folder, port, authority, token):
    server = {"server": f"https://{LOOPBACK}:{port}", "certificate-authority": str(authority.cert)}
    context = {"cluster": "test", "user": "test", "namespace": NAMESPACE}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": context}],
        "current-context": "test",
    }
    (folder / "kubeconfig").touch(0o600)
    (folder / "kubeconfig").write_text(json.dumps(config))


@contextlib.contextmanager
def cluster(folder):
    tools = programs("kubernetes")
    port, store_port, peer_port = free_ports()
    store, peers = f"http://{LOOPBACK}:{store_port}", f"http://{LOOPBACK}:{peer_port}"
    authority = Identity.make(folder, "authority")
    own = Identity.make(folder, "api-server", authority, f"IP:{LOOPBACK}")
    token = secrets.token_hex(16)
    (folder / "tokens").write_text(f"{token},test,test,system:masters\n")
    _write_kubeconfig(folder, port, authority, token)

    etcd = [f"--data-dir={folder / 'etcd'}", "--unsafe-no-fsync", f"--listen-peer-urls={peers}"]
    etcd += [f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    etcd += [f"--initial-advertise-peer-urls={peers}", f"--initial-cluster=default={peers}"]
    api = [f"--etcd-servers={store}", f"--secure-port={port}", f"--bind-address={LOOPBACK}"]
    api += [f"--advertise-address={LOOPBACK}", "--endpoint-reconciler-type=none"]
    api += [f"--tls-cert-file={own.cert}", f"--tls-private-key-file={own.key}"]
    api += [f"--token-auth-file={folder / 'tokens'}", "--authorization-mode=RBAC"]
    api += [f"--service-account-key-file={own.cert}"]
    api += [f"--service-account-signing-key-file={own.key}"]
    api += ["--service-account-issuer=test", "--service-cluster-ip-range=10.0.0.0/24"]
    made = Cluster(folder)
    with (
        daemon(folder, tools / "etcd", *etcd),
        daemon(folder, tools / "kube-apiserver", *api) as server,
    ):
        log = folder / "kube-apiserver.log"
        wait_until(lambda: server.poll() or "Serving securely" in log.read_text(), "its port")
        assert server.poll() is None, log.read_text()
        ready = functools.partial(made.kubectl, "get", "--raw=/readyz", check=False)
        wait_until(lambda: ready().returncode == 0, "the API server")
        made.kubectl("create", "namespace", NAMESPACE)
        made.kubectl("label", "namespace", NAMESPACE, "pod-security.kubernetes.io/warn=restricted")
        yield made
