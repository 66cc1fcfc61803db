FROM node:24-trixie-slim AS build
WORKDIR /opt/sayso
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts
COPY . .
RUN mkdir /tmp/packed \
  && npm pack --pack-destination /tmp/packed \
  && tar -xzf /tmp/packed/sayso-*.tgz -C /tmp/packed \
  && npm prune --omit=dev --ignore-scripts

FROM node:24-trixie-slim
RUN apt-get update \
  && apt-get install -y --no-install-recommends bubblewrap ca-certificates git openssh-client tini \
  && rm -rf /var/lib/apt/lists/*

# Root owns the code, so Sayso cannot change it.
COPY --from=build /opt/sayso/node_modules /opt/sayso/node_modules
COPY --from=build /tmp/packed/package /opt/sayso
RUN ln -s /opt/sayso/dist/bin/sayso.js /usr/local/bin/sayso \
  && install -d -o node -g node /srv/sayso

# The base image's `node`, by number so that Kubernetes can tell that it is not root.
USER 1000:1000
WORKDIR /srv/sayso
ENV NODE_ENV=production HOST=0.0.0.0 PORT=3000
EXPOSE 3000

HEALTHCHECK --interval=15s --timeout=5s --start-period=60s \
  CMD ["node", "-e", "fetch('http://127.0.0.1:' + process.env.PORT + '/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]

# tini hands SIGTERM to Sayso, and reaps what git and MCP servers leave behind.
ENTRYPOINT ["tini", "--", "sayso"]
CMD ["start"]
