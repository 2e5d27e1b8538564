# Installs a lock that is in version control, so that every build is the same. See docs/docker.md.
FROM python:3.12-slim-bookworm

# cudaresolve has a Python of its own, so the application's can be any version.
COPY --from=python:3.14-slim-bookworm /usr/local /opt/python
COPY cudaresolve-*.whl /opt/wheels/
RUN /opt/python/bin/python3 -m venv /opt/cudaresolve \
 && /opt/cudaresolve/bin/pip install --no-cache-dir /opt/wheels/cudaresolve-*.whl \
 && python -m venv /opt/venv
ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH:/opt/cudaresolve/bin

# Only some locks have a cudaresolve-files folder. A pattern may match nothing, where a name may not.
WORKDIR /app
COPY requirements.lock target.toml system-packages.sh ./
COPY cudaresolve-file[s] ./cudaresolve-files/

# The check takes seconds, and stops the build before the large downloads.
RUN cudaresolve check requirements.lock --target target.toml \
 && sh system-packages.sh requirements.lock \
 && pip install --no-cache-dir --require-hashes -r requirements.lock

COPY entrypoint.sh app.py ./
ENTRYPOINT ["sh", "/app/entrypoint.sh"]
CMD ["python", "app.py"]
