# Docker's classic builder does not set this. On Arm, give it --build-arg BUILDPLATFORM=linux/arm64.
ARG BUILDPLATFORM
FROM --platform=${BUILDPLATFORM:-linux/amd64} golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH make build VERSION=$VERSION
# Deployments of envoyproxy/ratelimit run /bin/ratelimit, and keep doing so.
RUN mkdir /out && cp bin/envoy-rls /out/ && ln -s envoy-rls /out/ratelimit

# This base has CA roots and time zones, and no shell.
FROM gcr.io/distroless/static-debian13:nonroot
COPY --from=build /out/ /bin/
# A number, so that Kubernetes can verify runAsNonRoot. Any other user works
# too: the program writes no file.
USER 65532:65532
WORKDIR /
EXPOSE 8080 8081
ENTRYPOINT ["/bin/envoy-rls"]
