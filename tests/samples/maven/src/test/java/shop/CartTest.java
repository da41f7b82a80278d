package shop;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import org.junit.jupiter.api.Test;

class CartTest {
    @Test
    void steady() {
        assertEquals("0", Integer.toString(0));
    }

    @Test
    void flaky() throws IOException {
        Path attempts = Path.of(System.getenv("ATTEMPTS_FILE"));
        Files.writeString(attempts, ".", StandardOpenOption.APPEND);
        if (Files.size(attempts) <= Long.parseLong(System.getenv("FLAKY_FAILURES"))) {
            throw new IllegalStateException("the stock service did not answer");
        }
    }

    @Test
    void total() {
        assertEquals(42, System.getenv("REGRESSION") == null ? 42 : 41);
    }
}
