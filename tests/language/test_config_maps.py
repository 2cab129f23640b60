"""What flows read from ConfigMaps, in files and through Kustomize."""

import os
import subprocess

import pytest
import yaml

from support import BIN, ROOT, flow, tool


def script(name, key="a.js"):
    return {"script": {"configMap": name, "key": key}}


def check(folder, steps, config_maps, source=None):
    documents = [flow("f", source or {"timer": {"interval": "1s"}}, steps)]
    for name, data in config_maps.items():
        documents.append({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
    (folder / "all.yaml").write_text(yaml.dump_all(documents, Dumper=getattr(yaml, "CDumper", yaml.Dumper)))
    done = subprocess.run([BIN / "weir", "check", folder], capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("data", "code", "said"),
    [
        ({"a.js": "\ufefflet a = 1", "unread.js": "("}, 0, "flow f"),
        ({"a.js": "let a = ("}, 1, "spec.steps[0].script.configMap"),
        ({"A.js": ""}, 1, "did you mean A.js?"),
    ],
)
def test_a_config_map_is_checked_though_another_is_not_among_the_files(tmp_path, data, code, said):
    found, output = check(tmp_path, [script("here"), script("elsewhere")], {"here": data})
    assert (found, said in output) == (code, True), output


def test_a_flow_that_reads_too_much_is_refused(tmp_path):
    config_maps = {f"c{number}": {"a.js": "//" + "x" * 10**6} for number in range(17)}
    code, output = check(tmp_path, list(map(script, config_maps)), config_maps)
    assert code == 1 and "at most 16 MiB" in output


def test_check_says_that_a_pod_has_port_9090_taken(tmp_path):
    source = {"http": {"port": 9090, "auth": {"none": {}}}}
    code, output = check(tmp_path, [{"stop": {}}], {}, source)
    assert code == 0 and "in a cluster, spec.from.http.port: 9090 is taken" in output


def test_kustomize_writes_generated_names_into_steps_and_handlers(tmp_path):
    call = {"http": {"url": "http://erp", "auth": {"basic": {"secretName": "erp"}}}}
    orders = flow("f", {"timer": {"interval": "1s"}}, [script("scripts"), call], onError=[script("scripts")])
    kustomization = {
        "resources": ["flow.yaml"],
        "components": [os.path.relpath(ROOT / "deploy/kustomize/names", tmp_path)],
        "configMapGenerator": [{"name": "scripts", "literals": ["a.js="]}],
        "secretGenerator": [{"name": "erp", "literals": ["username=u"]}],
    }
    (tmp_path / "flow.yaml").write_text(yaml.dump(orders))
    (tmp_path / "kustomization.yaml").write_text(yaml.dump(kustomization))
    built = subprocess.check_output([tool("kustomize"), "build", tmp_path])
    found = {it["kind"]: it for it in yaml.safe_load_all(built)}
    scripts, erp = (found[kind]["metadata"]["name"] for kind in ("ConfigMap", "Secret"))
    spec = found["IntegrationFlow"]["spec"]
    assert scripts != "scripts"
    assert spec["steps"][0] == spec["onError"][0] == script(scripts)
    assert spec["steps"][1]["http"]["auth"]["basic"]["secretName"] == erp
