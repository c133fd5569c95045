tandemq_library(protocol_openwire SOURCES server.c LINKS protocol_host proto_channel)
