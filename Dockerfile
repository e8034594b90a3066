# One image for every part: `operator`, `sidecar` and the other commands of the CLI.
FROM node:24-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
# The optional packages are the tools of `dev`, `check` and `demo --web`, which a cluster has no use for.
# COPY keeps the checkout's modes, and under a strict umask the image's user could not read these.
RUN npm run build && npm prune --omit=dev --omit=optional --ignore-scripts && chmod -R a+rX package.json dist

FROM node:24-slim
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
# A number, so that the kubelet can tell that it is not root.
USER 65532:65532
ENTRYPOINT ["node", "/app/dist/cli/main.js"]
