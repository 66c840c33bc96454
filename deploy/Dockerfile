# Untested. From the root of a clone:
#   docker build -f deploy/Dockerfile -t bestbefore .
#   docker run -p 8000:8000 -v "$PWD/data:/data" -u "$(id -u)" -e BESTBEFORE_TOKEN bestbefore
FROM python:3.11-slim
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir -c /source/constraints.txt "/source[redis]"
USER nobody
WORKDIR /data
EXPOSE 8000
CMD ["bestbefore", "serve", "--host", "0.0.0.0"]
