/* A user's own plug-in. It counts the records of a producer that did and did not pass confluent-kafka's call. */
#include "send/rdkafka.h"

/* The test fills these two in. */
int (*add_on_new)(void *, const char *, kp_on_new, void *);
int (*add_on_send)(void *, const char *, kp_on_message, void *);
int direct, by_the_stock_call;

static int on_send(void *handle, kp_message *message, void *opaque) {
    ++*(message->opaque ? &by_the_stock_call : &direct);
    return 0;
}

static int on_new(void *handle, const void *conf, void *opaque, char *problem, size_t size) {
    return add_on_send(handle, "users", on_send, NULL);
}

int conf_init(void *conf, void **opaque, char *problem, size_t size) {
    return add_on_new(conf, "users", on_new, NULL);
}
