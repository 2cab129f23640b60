import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import groovy.lang.Binding;
import groovy.lang.GroovyShell;
import groovy.lang.Script;
import io.vertx.core.VertxOptions;
import java.util.Map;
import org.apache.camel.Exchange;
import org.apache.camel.LoggingLevel;
import org.apache.camel.Message;
import org.apache.camel.Processor;
import org.apache.camel.builder.RouteBuilder;
import org.apache.camel.component.http.HttpComponent;
import org.apache.camel.component.jackson.JacksonDataFormat;
import org.apache.camel.component.kafka.KafkaConstants;
import org.apache.camel.component.kafka.consumer.DefaultKafkaManualAsyncCommitFactory;
import org.apache.camel.component.kafka.consumer.KafkaManualCommit;
import org.apache.camel.component.platform.http.vertx.VertxPlatformHttpServer;
import org.apache.camel.component.platform.http.vertx.VertxPlatformHttpServerConfiguration;
import org.apache.camel.main.Main;
import org.apache.camel.model.RouteDefinition;
import org.codehaus.groovy.runtime.InvokerHelper;
import org.w3c.dom.Document;

/** The Camel route of each scenario in scenarios.yaml. Its settings are system properties. */
public final class Peer extends RouteBuilder {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final String ENVELOPE =
      "<s:Envelope xmlns:s=\"http://schemas.xmlsoap.org/soap/envelope/\"><s:Body>"
      + "<Invoice mark=\"${exchangeProperty.mark}\"><Total>${exchangeProperty.total}</Total></Invoice>"
      + "</s:Body></s:Envelope>";
  private static final String SCRIPT =
      "[mark: order.mark, total: order.items.sum { it.quantity * it.price }]";

  static String setting(String name) {
    return System.getProperty("peer." + name);
  }

  static int number(String name) {
    return Integer.parseInt(setting(name));
  }

  public static void main(String[] arguments) throws Exception {
    Main main = new Main();
    main.configure().withExchangeFactory("pooled").withStreamCachingEnabled(false).addRoutesBuilder(
        new Peer());
    main.run();
  }

  @Override
  public void configure() throws Exception {
    String name = setting("route");
    if (name.equals("kafka")) {
      kafka();
      return;
    }
    if (name.equals("timer")) {
      from(setting("endpoint")).setBody(constant(setting("body"))).to(backend());
      return;
    }
    boolean rabbit = setting("client").equals("rabbitmq");
    Queues queues = rabbit ? new RabbitQueues(getContext()) : new JmsQueues(getContext());
    RouteDefinition route = switch (name) {
      case "http-in" -> from(listen());
      case "pull" -> from(setting("endpoint"));
      default -> from(queues.source());
    };
    Processor send = queues.sender();
    JacksonDataFormat tree = new JacksonDataFormat(JSON, JsonNode.class);
    switch (name) {
      case "queue" -> route.process(send);
      case "pull" -> route.convertBodyTo(byte[].class).removeHeaders("*").process(send);
      case "http" -> route.to(backend());
      case "retry" -> {
        route.errorHandler(defaultErrorHandler()
                               .maximumRedeliveries(5)
                               .redeliveryDelay(100)
                               .retryAttemptedLogLevel(LoggingLevel.OFF));
        route.to(backend());
      }
      case "http-in" -> route.convertBodyTo(byte[].class)
                            .removeHeaders("*")
                            .process(send)
                            .setBody(constant((Object) null))
                            .setHeader(Exchange.HTTP_RESPONSE_CODE, constant(204));
      case "mapping" -> route.unmarshal(tree)
                            .choice()
                            .when(exchange -> order(exchange).get("total").asDouble() < 0)
                            .stop()
                            .otherwise()
                            .setBody(Peer::invoice)
                            .marshal(tree)
                            .process(send);
      case "soap" -> route.convertBodyTo(Document.class)
                         .setProperty("mark", xpath("/Order/Mark", String.class))
                         .setProperty("total", xpath("/Order/Total", String.class))
                         .setBody(simple(ENVELOPE))
                         .setHeader("SOAPAction", constant("Post"))
                         .setHeader(Exchange.CONTENT_TYPE, constant("text/xml; charset=utf-8"))
                         .to(backend());
      case "script" -> route.unmarshal(new JacksonDataFormat(JSON, Map.class))
                           .process(groovy())
                           .marshal(tree)
                           .process(send);
      case "split" -> route.unmarshal(tree)
                          .split()
                          .exchange(exchange -> order(exchange).get("items").elements())
                          .stopOnException()
                          .marshal(tree)
                          .process(send);
      default -> throw new IllegalArgumentException("there is no route " + name);
    }
  }

  /** Commits, without waiting, once the last record that a poll brought from a partition is done. */
  private void kafka() {
    bindToRegistry("commits", new DefaultKafkaManualAsyncCommitFactory());
    from(setting("endpoint"))
        .process(exchange -> {
          Message message = exchange.getMessage();
          if (message.getHeader(KafkaConstants.LAST_RECORD_BEFORE_COMMIT, false, Boolean.class)) {
            exchange.setProperty("commit", message.getHeader(KafkaConstants.MANUAL_COMMIT));
          }
          message.getHeaders().clear();
        })
        .to(backend())
        .process(exchange -> {
          if (exchange.getProperty("commit") instanceof KafkaManualCommit offset) {
            offset.commit();
          }
        });
  }

  private static JsonNode order(Exchange exchange) {
    return exchange.getMessage().getBody(JsonNode.class);
  }

  private static Object invoice(Exchange exchange) {
    JsonNode order = order(exchange);
    return Map.of("invoice", order.get("mark"), "amount", order.get("total"), "customer", order.at("/customer/name"),
                  "region", order.at("/customer/region"));
  }

  /** Compiled once and given a binding for each message, as Camel's Groovy language does. */
  private static Processor groovy() {
    Class<? extends Script> compiled = new GroovyShell().parse(SCRIPT).getClass();
    return exchange -> {
      Binding binding = new Binding();
      binding.setVariable("order", exchange.getMessage().getBody());
      exchange.getMessage().setBody(InvokerHelper.createScript(compiled, binding).run());
    };
  }

  private String backend() {
    HttpComponent http = getContext().getComponent("http", HttpComponent.class);
    http.setMaxTotalConnections(number("consumers"));
    http.setConnectionsPerRoute(number("consumers"));
    http.setCookieManagementDisabled(true);
    http.setAuthCachingDisabled(true);
    return setting("backend") + "?httpMethod=POST&copyHeaders=false";
  }

  private String listen() throws Exception {
    VertxPlatformHttpServerConfiguration server = new VertxPlatformHttpServerConfiguration();
    server.setBindHost(setting("host"));
    server.setBindPort(number("listen"));
    bindToRegistry("vertxOptions", new VertxOptions().setWorkerPoolSize(number("consumers")));
    getContext().addService(new VertxPlatformHttpServer(server));
    return "platform-http:/in";
  }
}
