tandemq_library(stomp_codec SOURCES frames.c LINKS common)
tandemq_library(protocol_stomp
  SOURCES connection.c consuming.c destinations.c outgoing.c sending.c transport.c
  LINKS stomp_codec protocol_formats)
