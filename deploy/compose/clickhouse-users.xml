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
                <!-- The views, and the tables under them. Tokens and queued notifications are not among those. -->
                <query>GRANT SELECT ON flakeline.v_*</query>
                <query>GRANT SELECT ON flakeline.catalogue</query>
                <query>GRANT SELECT ON flakeline.states</query>
                <query>GRANT SELECT ON flakeline.uploads</query>
                <query>GRANT SELECT ON flakeline.results</query>
                <query>GRANT SELECT ON flakeline.rosters</query>
                <query>GRANT SELECT ON flakeline.failures</query>
                <query>GRANT SELECT ON flakeline.transitions</query>
                <query>GRANT SELECT ON flakeline.triage</query>
                <query>GRANT SELECT ON flakeline.verdicts</query>
            </grants>
        </grafana>
    </users>
</clickhouse>
