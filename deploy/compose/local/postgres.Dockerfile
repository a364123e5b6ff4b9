# Stands in for the official postgres image, as far as docker-compose.yml uses it.
FROM scratch
COPY rootfs/ /
COPY --chown=999:999 home/ /var/lib/postgresql/
ENV PGDATA=/var/lib/postgresql/data LANG=C.UTF-8
USER 999:999
STOPSIGNAL SIGINT
ENTRYPOINT ["/usr/local/bin/entrypoint"]
CMD ["postgres"]
