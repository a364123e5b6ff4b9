# Stands in for the official nats image, as far as docker-compose.yml uses it.
FROM scratch
COPY rootfs/ /
CMD ["nats-server"]
