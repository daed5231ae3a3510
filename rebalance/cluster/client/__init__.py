"""How a request reaches the API server: the kubeconfig, credentials, proxies and retries."""
