# Installs a lock that is in version control, so that every build is the same. See docs/docker.md.
FROM python:3.12-slim-bookworm

COPY cudaresolve-*.whl /opt/wheels/
RUN python -m venv /opt/cudaresolve \
 && /opt/cudaresolve/bin/pip install --no-cache-dir /opt/wheels/cudaresolve-*.whl \
 && python -m venv /opt/venv
ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH:/opt/cudaresolve/bin

# The check takes seconds, and stops the build before the large downloads.
WORKDIR /app
COPY requirements.lock target.toml ./
RUN cudaresolve check requirements.lock --target target.toml \
 && pip install --no-cache-dir --require-hashes -r requirements.lock

COPY entrypoint.sh app.py ./
ENTRYPOINT ["sh", "/app/entrypoint.sh"]
CMD ["python", "app.py"]
