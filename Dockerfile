FROM python:3.13.7-slim-trixie AS build
RUN python -m venv /opt/arcfold
COPY . /source
RUN /opt/arcfold/bin/pip install --no-cache-dir --constraint /source/requirements.lock "/source[azure]"

FROM python:3.13.7-slim-trixie
COPY --from=build /opt/arcfold /opt/arcfold
# Nothing is written outside /tmp, so the root may be read-only.
ENV PATH=/opt/arcfold/bin:$PATH PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
# By number, which is how Kubernetes checks runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["arcfold"]
CMD ["run"]
