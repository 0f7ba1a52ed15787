package registry;

import io.vertx.ext.web.Router;
import javax.enterprise.event.Observes;
import javax.inject.Singleton;

/** Serves Confluent's API at the root, where Confluent's own registry has it. */
@Singleton
public class ApiAtRoot {
    private static final String PREFIX = "/apis/ccompat/v6";

    void reroute(@Observes Router router) {
        router.route().order(Integer.MIN_VALUE).handler(context -> {
            String uri = context.request().uri();
            if (uri.startsWith("/apis/")) {
                context.next();
            } else {
                context.reroute(PREFIX + uri);
            }
        });
    }
}
