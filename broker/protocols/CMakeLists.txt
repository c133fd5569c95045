tandemq_library(protocol_host SOURCES host.c LINKS core)
tandemq_library(protocol_native
  SOURCES native/consuming.c native/format.c native/sending.c native/session.c
  LINKS protocol_host proto_channel)
add_subdirectory(openwire)
