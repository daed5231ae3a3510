"""Files that are odd, or far larger than they look."""

import pytest

from rebalance.cluster.client.kubeconfig import resolve

HEAD = "apiVersion: descheduler/v1alpha2\nkind: DeschedulerPolicy\n"
PROFILE = "profiles: [{name: p, plugins: {balance: {enabled: [RemoveDuplicates]}%s}}]\n"
PLAIN = HEAD + PROFILE % ""
INDENTED = "".join(f"      {line}\n" for line in PLAIN.splitlines())
EXPANDING = f"a: &a {'x' * 100_000}\nb: &b [{'*a,' * 300}]\nc: [{'*b,' * 300}]\n"


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (
            HEAD + PROFILE % ", sort: {enabled: [DefaultEvictor, Any]}",
            "plugins.sort: it is ignored",
        ),
        (PLAIN + "strategies: null\n", "unlike upstream"),
        (PLAIN + "strategies: {RemoveDuplicates: {enabled: false}}\n", "strategies: it is ignored"),
        (PLAIN + "nodeSelecter: a=b\n", "did you mean nodeSelector"),
        (f"workload: {{}}\nfiles:\n  policy.yaml: |\n{INDENTED}", "the text at line 3"),
        (f"app:\n  config:\n{INDENTED}", "only the policy under config"),
    ],
)
def test_an_upstream_policy_is_read_with_a_warning_for_what_is_not(tool, text, warning):
    (tool.folder / "policy.yaml").write_text(text)
    shown = tool("policy", "show", "--policy", "policy.yaml", "-o", "json").expect(0)
    assert list(shown.json()["goals"]) == ["duplicates"]
    assert warning in shown.stderr


def test_policy_show_refuses_goals_that_pull_against_each_other(tool):
    (tool.folder / "policy.yaml").write_text("goals:\n  load: {}\n  packing: {}\n")
    assert "line 3" in tool("policy", "show", "--policy", "policy.yaml").expect(2).stderr


@pytest.mark.parametrize("flag", ["--policy", "--snapshot", "--kubeconfig"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [(EXPANDING, "aliases repeat"), ("a: " + "[" * 5000, "nest")],
    ids=["aliases", "depth"],
)
def test_yaml_past_a_limit_is_refused(tool, flag, text, cause):
    (tool.folder / "file.yaml").write_text(text)
    assert cause in tool("status", flag, "file.yaml").expect(2).stderr


def test_text_in_a_kubeconfig_that_looks_like_a_date_is_text(tool):
    (tool.folder / "config").write_text("a: 2026-13-45\ncurrent-context: 2026-01-01\n")
    assert "no context 2026-01-01" in tool("status", "--kubeconfig", "config").expect(2).stderr


@pytest.mark.parametrize(("word", "skips"), [("no", False), ("off", False), ("yes", True)])
def test_no_in_a_kubeconfig_does_not_turn_off_tls_verification(tmp_path, word, skips):
    cluster = f"{{name: c, cluster: {{server: example.com, insecure-skip-tls-verify: {word}}}}}"
    text = f"clusters: [{cluster}]\ncontexts: [{{name: c, context: {{cluster: c}}}}]\n"
    (tmp_path / "config").write_text(text)
    assert resolve(tmp_path / "config", "c").cluster["insecure-skip-tls-verify"] is skips
