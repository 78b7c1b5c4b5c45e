FROM python:3.12-slim AS build
# The compiler builds the optional vector kernels, and stays out of the final image.
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
COPY . /source
RUN python -m venv /opt/vertree && /opt/vertree/bin/pip install --no-cache-dir '/source[dask,databases]'

FROM python:3.12-slim
COPY --from=build /opt/vertree /opt/vertree
# A new volume takes this mode, so that any user the service runs as can write its results.
RUN mkdir --mode=1777 /state
ENV PATH=/opt/vertree/bin:$PATH PYTHONDONTWRITEBYTECODE=1
USER 10001:10001
CMD ["vertree", "--help"]
