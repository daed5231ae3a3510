# constraints.txt pins every Python package. To pin the base as well, pass BASE with a digest.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt ./
COPY rebalance rebalance
RUN python -m venv /opt/rebalance
RUN /opt/rebalance/bin/pip install --no-compile --only-binary :all: --constraint constraints.txt .
COPY image/trim.py image/trim.py
RUN /opt/rebalance/bin/python image/trim.py

FROM ${BASE}
COPY --from=build /opt/rebalance /opt/rebalance
ENV PATH=/opt/rebalance/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["rebalance"]
CMD ["--help"]
