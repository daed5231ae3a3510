"""Builds a CustomResourceDefinition that accepts any fields."""


def definition(cluster, group, version, kind, plural, scope):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": scope,
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    meta = {"annotations": {"api-approved.kubernetes.io": "unapproved, a test"}}
    name = f"{plural}.{group}"
    cluster.add("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, meta=meta, spec=spec)
