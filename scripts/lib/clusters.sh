# shellcheck shell=bash
# Replicas, routers, poolers and TLS, on top of servers.sh and in its manner.

# shellcheck source=scripts/lib/servers.sh
. "$(dirname "${BASH_SOURCE[0]}")/servers.sh"

# start_postgres_replica NAME PRIMARY: streams through a slot.
start_postgres_replica() {
  mkdir -m 700 "$SERVER_DIR/$1"
  ((EUID != 0)) || chown nobody "$SERVER_DIR/$1"
  prepare "$1" "${UNPRIVILEGED[@]}" env PGPASSWORD="$SERVER_PASSWORD" "$BIN_POSTGRES/pg_basebackup" \
    --host 127.0.0.1 --port "${SERVER_PORT[$2]}" --username postgres --pgdata "$SERVER_DIR/$1/data" \
    --write-recovery-conf --create-slot --slot "$1" --checkpoint fast --no-sync && start_postgres "$1"
}

# start_pgbouncer NAME SERVER: in transaction mode, taking its three connections in turn and never resetting them.
start_pgbouncer() {
  local folder=$SERVER_DIR/$1
  reserve_port "$1"
  mkdir -m 700 "$folder"
  echo "\"postgres\" \"$SERVER_PASSWORD\"" >"$folder/users"
  cat >"$folder/pgbouncer.ini" <<INI
[databases]
* = host=127.0.0.1 port=${SERVER_PORT[$2]}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${SERVER_PORT[$1]}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = $folder/users
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
INI
  ((EUID != 0)) || chown -R nobody "$folder"
  launch "$1" "${UNPRIVILEGED[@]}" "$BIN_PGBOUNCER/pgbouncer" "$folder/pgbouncer.ini"
  SERVER_URL=postgres://postgres:$SERVER_PASSWORD@127.0.0.1:${SERVER_PORT[$1]}/postgres
  await_log "$1" 'process up'
}

# start_mongos NAME CONFIG_SERVER
start_mongos() {
  reserve_port "$1"
  launch "$1" "$BIN_MONGODB/mongos" --configdb "$2/127.0.0.1:${SERVER_PORT[$2]}" --bind_ip 127.0.0.1 \
    --port "${SERVER_PORT[$1]}" --nounixsocket --setParameter diagnosticDataCollectionEnabled=false
  SERVER_URL=mongodb://127.0.0.1:${SERVER_PORT[$1]}/
  await_log "$1" 'Waiting for connections'
}

# certify NAME [OPTION...]: writes NAME.key and NAME.crt.
certify() {
  prepare "$1" openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj "/CN=$1" -keyout "$1.key" -out "$1.crt" "${@:2}"
}

# start_with_tls KIND NAME: with a certificate for 127.0.0.1 that ca.crt has signed, and stranger.crt has not.
start_with_tls() {
  local ca=$SERVER_DIR/ca.crt certificate=$SERVER_DIR/server.crt key=$SERVER_DIR/server.key both=$SERVER_DIR/server.pem
  certify ca && certify stranger && certify server -CA ca.crt -CAkey ca.key \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE || return
  case $1 in
    postgres)
      ((EUID != 0)) || chown nobody "$certificate" "$key"
      start_postgres "$2" -c ssl=on -c ssl_cert_file="$certificate" -c ssl_key_file="$key"
      ;;
    mysql) start_mysql "$2" --require-secure-transport=ON --ssl-ca="$ca" --ssl-cert="$certificate" --ssl-key="$key" ;;
    mongodb)
      (umask 077 && cat "$certificate" "$key" >"$both")
      start_mongodb "$2" --tlsMode requireTLS --tlsCertificateKeyFile "$both" --tlsCAFile "$ca" \
        --tlsAllowConnectionsWithoutCertificates
      ;;
  esac
}
