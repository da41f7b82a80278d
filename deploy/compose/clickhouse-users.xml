<clickhouse>
    <profiles>
        <grafana>
            <readonly>1</readonly>
            <!-- Grafana's plugin sets this on each query. -->
            <constraints>
                <max_execution_time>
                    <changeable_in_readonly/>
                </max_execution_time>
            </constraints>
        </grafana>
    </profiles>
    <users>
        <grafana>
            <password from_env="GRAFANA_CLICKHOUSE_PASSWORD"/>
            <networks>
                <ip>::/0</ip>
            </networks>
            <profile>grafana</profile>
            <grants>
                <query>GRANT SELECT ON flakeline.*</query>
            </grants>
        </grafana>
    </users>
</clickhouse>
