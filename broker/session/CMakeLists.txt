tandemq_library(session
  SOURCES client.c consumer.c conversions.c destinations.c host.c linger.c login.c output.c password.c
          rotation.c salvage.c salvage_format.c salvage_store.c sending.c service.c session.c streams.c
          transaction.c unsettled.c websocket.c
  LINKS core PkgConfig::MD ${WSLAY_LIBRARY})
