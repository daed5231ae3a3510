"""The secrets of prometheus.url are sent to the server, and are written nowhere."""

from base64 import b64decode

import pytest

from rebalance.model.values.urls import Url
from tests.cli.invoking import rebalance


@pytest.mark.parametrize(
    ("written", "login", "query", "saved"),
    [
        ("https://prom/a/", "", "", "https://prom/a/"),
        ("https://prom#token=x", "", "", "https://prom"),
        ("https://[::1]:9090?token=x#y", "", "token=x", "https://[::1]:9090?REDACTED"),
        ("https://prom?token=a%40b/é", "", "token=a%40b/%C3%A9", "https://prom?REDACTED"),
        ("https://token@prom", "token:", "", "https://REDACTED@prom"),
        ("https://token:x@prom/a?b", "token:x", "b", "https://REDACTED@prom/a?REDACTED"),
        ("https://ann:p@s/s#w?rd@prom", "ann:p@s/s#w?rd", "", "https://REDACTED@prom"),
        ("https://ann:p?a=b@prom?c=d", "ann:p?a=b", "c=d", "https://REDACTED@prom?REDACTED"),
    ],
)
def test_what_is_sent_is_not_saved(written, login, query, saved):
    url = Url(written)
    sent = b64decode(url.headers.get("Authorization", "").removeprefix("Basic ")).decode()
    assert (sent, url.query, url.redacted) == (login, query, saved)
    assert (url.lacks_secrets, Url(saved).lacks_secrets) == (False, bool(login or query))
    assert Url(saved).redacted == saved


def test_a_plan_that_hid_only_the_password_lacks_it_too():
    assert Url("https://ann:REDACTED@prom").lacks_secrets


@pytest.mark.parametrize(
    ("section", "status"),
    [
        ('{url: "https://s3cret@prom?token=s3cret#s3cret"}', 0),
        ('{url: "https://ann:s3cret"}', 2),
        ('{url: "https://ann:x@s3cret#a=b@prom"}', 2),
        ('{url: "https://prom?token=s3cret&user=ann@example.com"}', 2),
        ('"https://prom?token=s3cret"', 2),
    ],
)
def test_neither_the_policy_nor_its_fault_is_shown_with_a_secret(section, status, tmp_path):
    (tmp_path / "policy.yaml").write_text(f"apiVersion: rebalance/v2\nprometheus: {section}\n")
    done = rebalance("policy", "show", "--policy", tmp_path / "policy.yaml").expect(status)
    assert "prometheus" in done.stdout + done.stderr
    assert "s3cret" not in done.stdout + done.stderr
