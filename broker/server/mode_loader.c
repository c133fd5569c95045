/* Joins a real broker to etcd, PostgreSQL or shared storage, which the simulator could not run. */
#include "broker/server/mode_config.h"

#include "common/curl.h"

int mode_load(struct mode_config *config, struct error *err)
{
    switch (config->arbiter_kind) {
    case CLUSTER__KEEPER__ETCD:
        config->open = etcd_open;
        config->open_arg = &config->etcd;
        return curl_load(err) == 0 ? 0 : error_wrap(err, ERR_NOT_FOUND, "--arbiter needs libcurl");
    case CLUSTER__KEEPER__DATABASE:
#ifdef TANDEMQ_HAS_LIBPQ
        config->open = database_open;
        config->open_arg = &config->database;
        return database_prepare(&config->database, err);
#else
        return error_set(err, ERR_INVALID,
                         "--database needs a broker that was built with libpq's headers installed");
#endif
    case CLUSTER__KEEPER__SHARED_STORE:
        config->open = shared_open;
        return 0;
    default:
        return 0;
    }
}
