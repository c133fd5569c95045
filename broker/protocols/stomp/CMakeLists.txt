tandemq_library(stomp_codec SOURCES frames.c websocket.c LINKS common PkgConfig::MD ${WSLAY_LIBRARY})
tandemq_library(protocol_stomp
  SOURCES consuming.c destinations.c outgoing.c sending.c session.c settling.c transport.c
  LINKS stomp_codec protocol_host)
