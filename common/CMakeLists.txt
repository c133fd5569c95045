# Needs nothing but libc, and never aborts for lack of memory: the client library may use it.
tandemq_library(common_base SOURCES address.c check.c error.c secret.c text.c units.c)

# The client library uses this too.
tandemq_library(common_tls SOURCES tcp.c tls.c tls_context.c LINKS common_base PkgConfig::OPENSSL Threads::Threads)

tandemq_library(common_options SOURCES options.c option_types.c program.c LINKS common_tls PkgConfig::INIH)

# Written against loop.h, socket.h and disk.h. A program links common_os for those, or the simulator.
tandemq_library(common
  SOURCES buffer.c chain.c changeset.c conn.c crc.c folder.c id_table.c log.c memory.c os/proxy_header.c
          recycler.c sealed_file.c spool.c table.c
  LINKS common_base PkgConfig::ISAL PkgConfig::SODIUM)

add_library(common_os OBJECT os/dial.c os/disk.c os/handshake.c os/listener.c os/loop.c
                             os/socket.c os/tcp_ends.c os/thread.c os/worker.c)
target_link_libraries(common_os PUBLIC common common_tls ${EV_LIBRARY} Threads::Threads)
tandemq_strict(common_os)

tandemq_library(common_json SOURCES json.c LINKS common_base PkgConfig::JANSSON PkgConfig::SODIUM)

# Only for real processes: the library has descriptors of its own.
tandemq_library(common_http SOURCES http/relay.c http/server.c LINKS common PkgConfig::MICROHTTPD)
tandemq_library(common_service SOURCES os/service.c LINKS common common_options PkgConfig::SYSTEMD)

tandemq_library(common_library SOURCES library.c LINKS common_base ${CMAKE_DL_LIBS})
tandemq_library(common_curl SOURCES curl.c LINKS common_library)
target_include_directories(common_curl SYSTEM PUBLIC ${CURL_INCLUDE_DIRS})
