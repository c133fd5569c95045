tandemq_library(gateway
  SOURCES floating.c gateway.c gateway_server.c ports.c tunnel.c watch.c
  LINKS session proto_channel)
